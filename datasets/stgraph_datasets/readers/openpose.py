"""OpenPose's JSON."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from stgraph import Clip, StgraphError
from stgraph.data import File, Piece, Reader, ReadOptions
from stgraph_datasets.readers.frames import (
    Pose,
    each_frame_once,
    in_batches,
    numbered,
    piece_of_frames,
    read_each,
)
from stgraph_datasets.readers.json_files import Number, decode

LAYOUTS = ("body25", "openpose18")
_FRAME = re.compile(rb'\W*"(version|people|bodies|part_candidates)"')


class _Person(Struct, gc=False):
    person_id: int | list[int] = -1
    pose_keypoints_2d: tuple[Number, ...] = ()
    pose_keypoints_3d: tuple[Number, ...] = ()
    pose_keypoints: tuple[Number, ...] = ()  # The oldest releases' name.
    joints: tuple[Number, ...] = ()  # The name in `bodies`.


class Frame(Struct):
    people: list[_Person] | None = None
    bodies: list[_Person] | None = None

    def poses(self) -> list[Pose]:
        if self.people is None and self.bodies is None:
            raise StgraphError("it holds no keypoints: there is no `people` list")
        poses = []
        for person in self.people or self.bodies or ():
            flat = person.pose_keypoints_2d or person.pose_keypoints or person.joints
            if not (flat or person.pose_keypoints_3d):
                raise StgraphError("a person in it has no pose keypoints")
            ids = person.person_id if isinstance(person.person_id, list) else [person.person_id]
            dimensions = 3 if person.pose_keypoints_3d else 2
            poses.append(Pose(person.pose_keypoints_3d or flat, dimensions, next(iter(ids), None)))
        return poses


class OpenPoseReader(Reader):
    """OpenPose JSON: a file for each frame, joined by the clip's name."""

    suffixes = (".json",)

    def claims(self, head: bytes) -> bool:
        return bool(_FRAME.match(head))

    def frame_of(self, file: File) -> tuple[str, int] | None:
        return numbered(file, _FRAME)

    def read(self, file: File, options: ReadOptions) -> Clip:
        frames = [(0, decode(file, Frame).poses())]
        return piece_of_frames(frames, options, LAYOUTS).assemble(options)

    def read_frames(self, files: Sequence[File], options: ReadOptions) -> Clip:
        return _piece(files, options).assemble(options)

    def read_frame_pieces(self, files: Iterable[File], options: ReadOptions) -> Iterator[Piece]:
        return each_frame_once(_piece(batch, options) for batch in in_batches(files))


def _piece(files: Sequence[File], options: ReadOptions) -> Piece:
    frames = read_each(files, lambda file: decode(file, Frame).poses())
    return piece_of_frames(frames, options, LAYOUTS)
