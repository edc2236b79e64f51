"""What the formats that list skeletons frame by frame share."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from stgraph import StgraphError
from stgraph.data import File, Piece, ReadOptions, choose_layout
from stgraph.data.reading import cause_of
from stgraph.limits import MAX_FRAME_NUMBER, check_frame_numbers, check_limit
from stgraph.skeleton import Detections, Up
from stgraph_datasets.readers.json_files import Number, split_channels, stack

FILES_A_PIECE = 512
_NUMBERED = re.compile(r"(.*?)[ _.-]?(\d+)(_keypoints)?", re.ASCII)


class Pose(NamedTuple):
    """One listed skeleton: each joint's coordinates and then its confidence, end to end."""

    values: Sequence[Number]
    dimensions: int = 2
    identity: int | None = None


Frames = Sequence[tuple[int, Sequence[Pose]]]


def piece_of_frames(
    frames: Frames, options: ReadOptions, usual: Sequence[str], up_in_3d: Up = "-y"
) -> Piece:
    """`frames` pairs each frame's number with the skeletons listed in it."""
    numbers = [number for number, _ in frames]
    check_limit("a frame number", max(map(abs, numbers), default=0), MAX_FRAME_NUMBER)
    if len(set(numbers)) < len(numbers):
        twice = Counter(numbers).most_common(1)[0][0]
        raise StgraphError(f"frame {twice} stands twice")
    poses = [pose for _, listed in frames for pose in listed]
    dimensions = poses[0].dimensions if poses else 2
    nobody = options.layout or choose_layout(17, options, ["coco17"])
    flat = stack([pose.values for pose in poses], "skeletons", 3 * nobody.num_joints)
    values = split_channels(flat, dimensions + 1)
    layout = choose_layout(values.shape[1], options, usual) if poses else nobody
    ids = [pose.identity for pose in poses]
    detections = Detections(
        np.repeat(np.array(numbers, np.int64), [len(listed) for _, listed in frames]),
        values[..., :dimensions],
        values[..., dimensions],
        None if None in ids else np.array(ids, np.int64),
    )
    return Piece(detections, numbers, layout, "-y" if dimensions == 2 else up_in_3d)


def each_frame_once(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """For a format in which a frame has one entry: refuses one that stands in two pieces."""
    seen = np.zeros(MAX_FRAME_NUMBER + 1, bool)  # Only the pages that are written take memory.
    for piece in pieces:
        check_frame_numbers(min(piece.frames, default=0), max(piece.frames, default=0))
        if (twice := seen[numbers := np.array(piece.frames, np.int64)]).any():
            raise StgraphError(f"frame {numbers[twice][0]} stands twice")
        seen[numbers] = True
        yield piece


def in_batches(files: Iterable[File]) -> Iterator[list[File]]:
    remaining = iter(files)
    return iter(lambda: list(islice(remaining, FILES_A_PIECE)), [])


def numbered(file: File, head: re.Pattern[bytes]) -> tuple[str, int] | None:
    """The clip and frame in a name like `clip_0012.json`, if the file begins as `head` says."""
    if (match := _NUMBERED.fullmatch(file.stem)) is None:
        return None
    if not match[3]:  # OpenPose's own ending needs no look inside.
        try:
            with file.open() as stream:
                if not head.match(stream.read(256)):
                    return None
        except OSError:
            return None
    return match[1], int(match[2])


def read_each(files: Sequence[File], read: Callable[[File], Sequence[Pose]]) -> Frames:
    """The frames in numbered files. The error names every one that cannot be read."""
    frames, failures = [], []
    for file in files:
        try:
            match = _NUMBERED.fullmatch(file.stem)
            frames.append((int(match[2]) if match else 0, read(file)))
        except (ValueError, OSError, RecursionError) as error:
            failures.append(f"{file.name}: {cause_of(error)}")
    if failures:
        raise StgraphError("; ".join(failures))
    lengths = [len(pose.values) for _, poses in frames for pose in poses]
    if len(set(lengths)) > 1:
        usual = max(set(lengths), key=lengths.count)
        listed = zip(files, frames, strict=True)
        odd = [f.name for f, (_, poses) in listed if any(len(p.values) != usual for p in poses)]
        raise StgraphError(f"{', '.join(odd)}: another number of joints than in the other frames")
    return frames
