"""The JSON of MMPose and of mmskeleton."""

import re
from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct

from stgraph import Clip, StgraphError
from stgraph.data import File, Reader, ReadOptions
from stgraph_datasets.readers.frames import Frames, Pose, clip_of_frames, numbered, read_each
from stgraph_datasets.readers.json_files import Number, decode

_IMAGE = re.compile(rb'\W*\[\s*\{\s*"(keypoint_scores"|bbox"|keypoints"\s*:\s*\[\s*\[)')


class _Instance(Struct, gc=False):
    """A skeleton or, with `instances`, a frame of them: files have both at their top level."""

    keypoints: list[list[Number]] | None = None
    keypoint_scores: list[Number] | None = None
    track_id: int | None = None
    frame_id: int | None = None
    instances: "list[_Instance] | None" = None

    def pose(self) -> Pose:
        if not self.keypoints or set(map(len, self.keypoints)) not in ({2}, {3}):
            raise StgraphError("an instance has no keypoints of 2 or 3 coordinates")
        scores = self.keypoint_scores or [float(any(point)) for point in self.keypoints]
        if len(scores) != len(self.keypoints):
            raise StgraphError(
                f"an instance has {len(self.keypoints)} joints, {len(scores)} scores"
            )
        joints = zip(self.keypoints, scores, strict=True)
        values = [value for point, score in joints for value in (*point, score)]
        return Pose(values, len(self.keypoints[0]), self.track_id)


class _Demo(Struct):
    instance_info: list[_Instance]


class MmposeReader(Reader):
    """MMPose JSON, from its inferencer or its demo scripts: a video, or a file for each image."""

    suffixes = (".json",)

    def claims(self, head: bytes) -> bool:
        return b'"instances"' in head or b'"meta_info"' in head or bool(_IMAGE.match(head))

    def frame_of(self, file: File) -> tuple[str, int] | None:
        return None if file.stem.endswith("_keypoints") else numbered(file, _IMAGE)

    def read(self, file: File, options: ReadOptions) -> Clip:
        content: _Demo | list[_Instance] = decode(file, _Demo | list[_Instance])  # type: ignore[arg-type]
        entries = content.instance_info if isinstance(content, _Demo) else content
        if entries and entries[0].instances is None:
            entries = [_Instance(instances=entries)]
        frames = [
            (place if e.frame_id is None else e.frame_id, [one.pose() for one in e.instances or ()])
            for place, e in enumerate(entries)
        ]
        return _clip(frames, options)

    def read_frames(self, files: Sequence[File], options: ReadOptions) -> Clip:
        frames = read_each(files, lambda f: [one.pose() for one in decode(f, list[_Instance])])
        return _clip(frames, options)


def _clip(frames: Frames, options: ReadOptions) -> Clip:
    lifted = any(pose.dimensions == 3 for _, poses in frames for pose in poses)
    usual = ["h36m17" if lifted else "coco17", "halpe26", "hand21"]
    return clip_of_frames(frames, options, usual, up_in_3d="z")


class _Annotation(Struct, gc=False):
    frame_index: int
    keypoints: list[tuple[Number, Number, Number]]
    person_id: int | None = None


class _Info(Struct):
    resolution: tuple[int, int] | None = None


class _Video(Struct):
    info: _Info
    annotations: list[_Annotation]


class MmskeletonReader(Reader):
    """mmskeleton JSON: one file a clip, with an annotation for each skeleton."""

    suffixes = (".json",)

    def claims(self, head: bytes) -> bool:
        return b'"annotations"' in head and b'"image_id"' not in head

    def read(self, file: File, options: ReadOptions) -> Clip:
        video = decode(file, _Video)
        frames: dict[int, list[Pose]] = {}
        for found in video.annotations:
            values = [value for joint in found.keypoints for value in joint]
            frames.setdefault(found.frame_index, []).append(Pose(values, 2, found.person_id))
        clip = clip_of_frames(list(frames.items()), options, ["coco17", "openpose18", "body25"])
        return replace(clip, image_size=video.info.resolution)
