"""AlphaPose's JSON."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from stgraph import Clip
from stgraph.data import File, Piece, Reader, ReadOptions
from stgraph_datasets.readers import openpose
from stgraph_datasets.readers.frames import Pose, piece_of_frames
from stgraph_datasets.readers.images import NumberedAlike, Numbering, frame_numbers
from stgraph_datasets.readers.json_files import Number, decode
from stgraph_datasets.readers.json_pieces import decode_pieces

_KEYED_BY_IMAGE = re.compile(rb'\W*\{\s*"[^"]*"\s*:\s*\{\s*"(version|people|bodies)"')
_EMPTY_LIST = re.compile(rb"[^\w{\[]*\[\s*\]\s*")


class _Entry(Struct, gc=False):
    image_id: int | str
    keypoints: tuple[Number, ...]
    idx: Any = None  # A track id only when it is a number: without tracking it is a list.


_CONTENT: Any = list[_Entry] | dict[str, openpose.Frame]


class AlphaPoseReader(Reader):
    """AlphaPose JSON: one file a clip, in its own format or its `open` or `cmu` one."""

    suffixes = (".json",)

    def claims(self, head: bytes) -> bool:
        return b'"image_id"' in head or bool(
            _KEYED_BY_IMAGE.match(head) or _EMPTY_LIST.fullmatch(head)
        )

    def read(self, file: File, options: ReadOptions) -> Clip:
        return _piece(decode(file, _CONTENT), frame_numbers, options).assemble(options)

    def read_pieces(self, file: File, options: ReadOptions) -> Iterator[Piece]:
        numbering = NumberedAlike()
        return (_piece(content, numbering, options) for content in decode_pieces(file, _CONTENT))


def _piece(
    content: list[_Entry] | dict[str, openpose.Frame], numbering: Numbering, options: ReadOptions
) -> Piece:
    images: dict[str, list[Pose]] = {}
    if isinstance(content, dict):
        images = {name: frame.poses() for name, frame in content.items()}
    for entry in content if isinstance(content, list) else ():
        identity = int(entry.idx) if isinstance(entry.idx, int | float) else None
        images.setdefault(str(entry.image_id), []).append(Pose(entry.keypoints, 2, identity))
    frames = list(zip(numbering(images), images.values(), strict=True))
    return piece_of_frames(frames, options, ["coco17", "halpe26", "openpose18", "hand21"])
