"""Kinetics-skeleton JSON, as released with ST-GCN."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import numpy as np
from msgspec import Meta, Raw, Struct
from numpy.lib.stride_tricks import sliding_window_view

from stgraph import Clip, StgraphError
from stgraph.data import File, Piece, Reader, ReadOptions, choose_layout
from stgraph.skeleton import Detections
from stgraph.skeleton.clip import Floats
from stgraph_datasets.readers.frames import each_frame_once
from stgraph_datasets.readers.json_files import parse, split_channels, stack_raw
from stgraph_datasets.readers.json_pieces import decode_pieces

Entry = TypeVar("Entry")

# The release spells every skeleton so, with other digits.
_SPELLING = b'{"pose": [%b], "score": [%b]}' % tuple(b", ".join([b"0.000"] * n) for n in (36, 18))
_ZEROS = np.frombuffer(_SPELLING, np.uint8)
_MOST = np.equal(_ZEROS, ord("0")) * np.uint8(9)  # By which a byte may be larger.
_LISTS = [slice(*found.span()) for found in re.finditer(rb"\[.*?\]", _SPELLING)]
_PLACES = np.array([0, 1000, 0, 100, 10, 1, 0], np.float32)  # Of the bytes in " 0.354,".


class _Skeleton(Struct, gc=False):
    pose: Raw
    score: Raw


class _Frame(Struct, Generic[Entry], gc=False):
    frame_index: Annotated[int, Meta(gt=-(2**62), lt=2**62)]
    skeleton: tuple[Entry, ...] = ()


class _Video(Struct, Generic[Entry]):
    data: list[_Frame[Entry]]
    label: str | None = None

    def counts(self) -> list[int]:
        return [len(frame.skeleton) for frame in self.data]


class _Content(NamedTuple):
    video: _Video[Any]
    counts: list[int]  # Of the skeletons in each frame.
    poses: Floats  # [skeletons, joints * 2]
    scores: Floats  # [skeletons, joints]


class KineticsReader(Reader):
    """Kinetics-skeleton JSON: one file a clip, with a list of skeletons for each frame."""

    suffixes = (".json",)

    def claims(self, head: bytes) -> bool:
        return bool(re.search(rb'"data"\s*:\s*\[\s*(\]|\{\s*"(frame_index|skeleton)")', head))

    def read(self, file: File, options: ReadOptions) -> Clip:
        return read_labelled(file, options)[0]

    def read_pieces(self, file: File, options: ReadOptions) -> Iterator[Piece]:
        videos = decode_pieces(file, _Video[_Skeleton], "data")
        return each_frame_once(_piece(_in_any_spelling(v, options), options) for v in videos)


def read_labelled(file: File, options: ReadOptions) -> tuple[Clip, str | None]:
    text = file.read_bytes()
    content = _as_released(text) or _in_any_spelling(parse(text, _Video[_Skeleton]), options)
    return _piece(content, options).assemble(options), content.video.label


def _piece(content: _Content, options: ReadOptions) -> Piece:
    video, counts, poses, scores = content
    numbers = [frame.frame_index for frame in video.data]
    if len(set(numbers)) < len(numbers):
        raise StgraphError("a frame_index stands twice")
    keypoints = split_channels(poses, 2)
    if scores.shape != keypoints.shape[:2]:
        raise StgraphError(
            f"its poses have {keypoints.shape[1]} joints but {scores.shape[1]} scores"
        )
    layout = choose_layout(scores.shape[1], options, ["openpose18", "body25", "coco17"])
    frame = np.array(numbers, np.int64).repeat(counts)
    return Piece(Detections(frame, keypoints, scores), numbers, layout, "-y")


def _in_any_spelling(video: _Video[_Skeleton], options: ReadOptions) -> _Content:
    skeletons = [skeleton for frame in video.data for skeleton in frame.skeleton]
    joints = 18 if options.layout is None else options.layout.num_joints
    poses = stack_raw([skeleton.pose for skeleton in skeletons], "poses", 2 * joints)
    scores = stack_raw([skeleton.score for skeleton in skeletons], "scores", joints)
    return _Content(video, video.counts(), poses, scores)


def _as_released(text: bytes) -> _Content | None:
    """Twice as fast, where each digit has its fixed place. The JSON is parsed around them."""
    codes, width = np.frombuffer(text, np.uint8), len(_SPELLING)
    starts = (codes[2 : max(len(text) - width + 3, 0)] == ord("p")).nonzero()[0]
    starts = starts[codes[starts] == ord("{")]
    if not len(starts):
        return None
    digits = sliding_window_view(codes, width)[starts]
    digits -= _ZEROS
    if (digits > _MOST).any():
        return None
    between = zip([0, *(starts + width).tolist()], [*starts.tolist(), None], strict=True)
    try:
        video = parse(b"null".join([text[start:stop] for start, stop in between]), _Video[None])
    except StgraphError:
        return None
    if sum(counts := video.counts()) != len(starts):
        return None
    cells = (digits[:, place].astype(np.float32).reshape(-1, len(_PLACES)) for place in _LISTS)
    poses, scores = ((cell @ _PLACES / 1000).reshape(len(starts), -1) for cell in cells)
    return _Content(video, counts, poses, scores)
