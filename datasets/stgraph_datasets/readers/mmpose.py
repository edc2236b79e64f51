"""The JSON of MMPose and of mmskeleton."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from msgspec import Struct

from stgraph import Clip, StgraphError
from stgraph.data import File, NotInPieces, Piece, Reader, ReadOptions
from stgraph_datasets.readers.frames import (
    Frames,
    Pose,
    each_frame_once,
    in_batches,
    numbered,
    piece_of_frames,
    read_each,
)
from stgraph_datasets.readers.json_files import Number, decode
from stgraph_datasets.readers.json_pieces import decode_member, decode_pieces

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


_CONTENT: Any = _Demo | list[_Instance]


class MmposeReader(Reader):
    """MMPose JSON, from its inferencer or its demo scripts: a video, or a file for each image."""

    suffixes = (".json",)

    def claims(self, head: bytes) -> bool:
        return b'"instances"' in head or b'"meta_info"' in head or bool(_IMAGE.match(head))

    def frame_of(self, file: File) -> tuple[str, int] | None:
        return None if file.stem.endswith("_keypoints") else numbered(file, _IMAGE)

    def read(self, file: File, options: ReadOptions) -> Clip:
        entries = _entries(decode(file, _CONTENT))
        if entries and entries[0].instances is None:
            entries = [_Instance(instances=entries)]
        return _piece(_frames(entries, count()), options).assemble(options)

    def read_pieces(self, file: File, options: ReadOptions) -> Iterator[Piece]:
        def pieces(places: Iterator[int]) -> Iterator[Piece]:
            for index, content in enumerate(decode_pieces(file, _CONTENT, "instance_info")):
                if not index and _entries(content)[0].instances is None:
                    raise NotInPieces  # It is one image.
                yield _piece(_frames(_entries(content), places), options)

        return each_frame_once(pieces(count()))

    def read_frames(self, files: Sequence[File], options: ReadOptions) -> Clip:
        return _piece(read_each(files, _image), options).assemble(options)

    def read_frame_pieces(self, files: Iterable[File], options: ReadOptions) -> Iterator[Piece]:
        batches = in_batches(files)
        return each_frame_once(_piece(read_each(batch, _image), options) for batch in batches)


def _entries(content: _Demo | list[_Instance]) -> list[_Instance]:
    return content.instance_info if isinstance(content, _Demo) else content


def _frames(entries: list[_Instance], places: Iterator[int]) -> Frames:
    """A frame without a number has its place in the file."""
    return [
        (place if e.frame_id is None else e.frame_id, [one.pose() for one in e.instances or ()])
        for e, place in zip(entries, places, strict=False)
    ]


def _image(file: File) -> list[Pose]:
    return [one.pose() for one in decode(file, list[_Instance])]


def _piece(frames: Frames, options: ReadOptions) -> Piece:
    lifted = any(pose.dimensions == 3 for _, poses in frames for pose in poses)
    usual = ["h36m17" if lifted else "coco17", "halpe26", "hand21"]
    return piece_of_frames(frames, options, usual, up_in_3d="z")


class _Annotation(Struct, gc=False):
    frame_index: int
    keypoints: list[tuple[Number, Number, Number]]
    person_id: int | None = None


class _Info(Struct):
    resolution: tuple[int, int] | None = None


class _Annotations(Struct):
    annotations: list[_Annotation]


class _Video(_Annotations):
    info: _Info


class MmskeletonReader(Reader):
    """mmskeleton JSON: one file a clip, with an annotation for each skeleton."""

    suffixes = (".json",)

    def claims(self, head: bytes) -> bool:
        return b'"annotations"' in head and b'"image_id"' not in head

    def read(self, file: File, options: ReadOptions) -> Clip:
        video = decode(file, _Video)
        return _annotated(video, video.info, options).assemble(options)

    def read_pieces(self, file: File, options: ReadOptions) -> Iterator[Piece]:
        info = decode_member(file, _Info, "info")
        for part in decode_pieces(file, _Annotations, "annotations"):
            yield _annotated(part, info, options)


def _annotated(video: _Annotations, info: _Info, options: ReadOptions) -> Piece:
    frames: dict[int, list[Pose]] = {}
    for found in video.annotations:
        values = [value for joint in found.keypoints for value in joint]
        frames.setdefault(found.frame_index, []).append(Pose(values, 2, found.person_id))
    piece = piece_of_frames(list(frames.items()), options, ["coco17", "openpose18", "body25"])
    return piece._replace(image_size=info.resolution)
