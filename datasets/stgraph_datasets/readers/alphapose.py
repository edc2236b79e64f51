"""AlphaPose's JSON."""

import re
from collections.abc import Collection
from typing import Any

from msgspec import Struct

from stgraph import Clip
from stgraph.data import File, Reader, ReadOptions
from stgraph.data.store_writer import natural_order
from stgraph_datasets.readers import openpose
from stgraph_datasets.readers.frames import Pose, clip_of_frames
from stgraph_datasets.readers.json_files import Number, decode

_KEYED_BY_IMAGE = re.compile(rb'\W*\{\s*"[^"]*"\s*:\s*\{\s*"(version|people|bodies)"')
_EMPTY_LIST = re.compile(rb"[^\w{\[]*\[\s*\]\s*")


class _Entry(Struct, gc=False):
    image_id: int | str
    keypoints: tuple[Number, ...]
    idx: Any = None  # A track id only when it is a number: without tracking it is a list.


class AlphaPoseReader(Reader):
    """AlphaPose JSON: one file a clip, in its own format or its `open` or `cmu` one."""

    suffixes = (".json",)

    def claims(self, head: bytes) -> bool:
        return b'"image_id"' in head or bool(
            _KEYED_BY_IMAGE.match(head) or _EMPTY_LIST.fullmatch(head)
        )

    def read(self, file: File, options: ReadOptions) -> Clip:
        content: list[_Entry] | dict[str, openpose.Frame]
        content = decode(file, list[_Entry] | dict[str, openpose.Frame])  # type: ignore[arg-type]
        images: dict[str, list[Pose]] = {}
        if isinstance(content, dict):
            images = {name: frame.poses() for name, frame in content.items()}
        for entry in content if isinstance(content, list) else ():
            identity = int(entry.idx) if isinstance(entry.idx, int | float) else None
            images.setdefault(str(entry.image_id), []).append(Pose(entry.keypoints, 2, identity))
        frames = list(zip(frame_numbers(images), images.values(), strict=True))
        return clip_of_frames(frames, options, ["coco17", "halpe26", "openpose18", "hand21"])


def frame_numbers(images: Collection[str]) -> list[int]:
    """The last number in each name or, if those do not tell the images apart, their order."""
    matches = [re.search(r"(\d+)\D*$", re.sub(r"\.[A-Za-z]\w*$", "", name)) for name in images]
    numbers = [int(match[1]) for match in matches if match]
    if len(set(numbers)) == len(images):
        return numbers
    places = {name: place for place, name in enumerate(sorted(images, key=natural_order))}
    return [places[name] for name in images]
