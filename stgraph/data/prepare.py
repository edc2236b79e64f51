"""What is done to a clip once, before it is stored: people, axes, joints and packing."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from stgraph.data.input import Form, InputSpec, Profile
from stgraph.errors import StgraphError
from stgraph.plugin import default_registry
from stgraph.skeleton import Clip, Up, convert_layout
from stgraph.skeleton.clip import Floats

_NAN_OR_ONE = np.array([np.nan, 1], np.float32)


@dataclass(frozen=True)
class Prepared:
    """A clip as its present people alone, with NaN for a missing joint.

    Shapes:
        rows: [person-frames, joints, channels]
        table: [frames, persons], each one's row counted from 1, or 0 when absent
    """

    rows: Floats
    table: NDArray[np.int32]
    form: Form
    first: int  # The clip's frame with which the table starts,
    step: int  # and how many of its frames lie between two of the table's.
    up: Up
    fps: float | None
    persons_left_out: int
    missing: float  # The share of the present people's joints that was not seen.
    digest: int  # Equal for clips with equal coordinates.


class Preparer:
    """Prepares clips for one `InputSpec`: in `form`, or else each in its own."""

    def __init__(self, spec: InputSpec, form: Form | None = None) -> None:
        self.persons, self.form = spec.persons, form
        self.profile: Profile | None = None
        if spec.profile:
            self.profile = default_registry().build("profile", spec.profile)

    @property
    def as_listed(self) -> bool:
        return self.profile is not None and self.profile.as_listed

    def __call__(self, clip: Clip) -> Prepared | None:
        """None when the clip holds nobody."""
        if not clip.present.any():
            return None
        digest = _digest(clip)
        if self.form is not None:
            clip = convert_layout(clip, self.form.layout)
            if not clip.present.any():
                return None
        if self.profile is not None:
            present = int(clip.valid.any((1, 2)).sum())
            clip = self.profile(clip)
            slots = [[person] for person in range(clip.persons)]
            left_out = max(present - clip.persons, 0)
        else:
            slots, left_out = main_people(clip, self.persons)
        rows, table = _pack(clip, slots)
        first, step = 0, 1
        if self.profile is None:
            first, last, step = _extent(table)
            table = table[first : last + 1 : step]
        form = self.form or Form.of(clip)
        rows = _conform(rows, clip, form, turn=self.profile is None)
        missing = np.count_nonzero(np.isnan(rows)) / rows.size if len(rows) else 1.0
        return Prepared(
            rows,
            table,
            form,
            first,
            step,
            clip.up,
            clip.fps and clip.fps / step,
            left_out,
            missing,
            digest,
        )


def main_people(clip: Clip, count: int) -> tuple[list[list[int]], int]:
    """The persons for each of at most `count` slots, best seen first, and how many got none.

    With more persons than slots, those who are never there at the same time share a slot: a
    tracker often gives one person a new identity.
    """
    weight = clip.valid if clip.confidence is None else _masked(clip.confidence, clip.valid)
    score = weight.reshape(clip.persons, -1).sum(1)
    ranked: list[int] = (-score).argsort(kind="stable")[: np.count_nonzero(score)].tolist()
    if len(ranked) <= count:
        return [[person] for person in ranked], 0
    first, stop = clip.spans.T.tolist()
    slots: list[list[int]] = [[] for _ in range(count)]
    for person in ranked:
        for slot in slots:
            if all(stop[other] <= first[person] or stop[person] <= first[other] for other in slot):
                slot.append(person)
                break
    return [slot for slot in slots if slot], len(ranked) - sum(map(len, slots))


def upright_matrix(up: Up, dimensions: int) -> Floats:
    """The turn about x that brings `up` to y, and so leaves left on the left."""
    sine, cosine = {"y": (0, 1), "-y": (0, -1), "z": (-1, 0) if dimensions == 3 else (0, 1)}[up]
    matrix = np.array([[1, 0, 0], [0, cosine, -sine], [0, sine, cosine]], np.float32)
    return matrix[:dimensions, :dimensions]


def _pack(clip: Clip, slots: list[list[int]]) -> tuple[Floats, NDArray[np.int32]]:
    present = clip.present
    who = np.full((clip.frames, len(slots)), -1)
    for slot, persons in enumerate(slots):
        for person in persons:
            who[present[person], slot] = person
    frame, slot_of = np.nonzero(who >= 0)
    index = who[frame, slot_of] * clip.frames + frame

    def kept(array: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(array.reshape(-1, *array.shape[2:]).take(index, 0))

    channels = [*kept(clip.keypoints).transpose(2, 0, 1)]
    channels += [] if clip.confidence is None else [kept(clip.confidence)]
    rows = np.empty((*channels[0].shape, len(channels)), np.float32)
    unless_missing = _NAN_OR_ONE.take(kept(clip.valid).view(np.uint8))
    for axis, values in enumerate(channels):
        np.multiply(values, unless_missing, out=rows[..., axis])
    table = np.zeros(who.shape, np.int32)
    table[frame, slot_of] = np.arange(1, len(frame) + 1)
    return rows, table


def _extent(table: NDArray[np.int32]) -> tuple[int, int, int]:
    """The first and last occupied frame, and n where the estimator ran on every nth alone."""
    occupied = np.flatnonzero(table.any(1))
    step = np.gcd.reduce(occupied - occupied[0]) if len(occupied) > 3 else 1
    return int(occupied[0]), int(occupied[-1]), int(step)


def _conform(rows: Floats, clip: Clip, form: Form, turn: bool) -> Floats:
    """Turn y up, and keep the channels of `form`."""
    if clip.dimensions < form.dimensions:
        raise StgraphError("the clip is 2D, but the model takes 3D keypoints")
    if turn and clip.up != "y":
        turning = _turning(clip.up, clip.dimensions, width := rows.shape[-1])
        rows = (rows.reshape(-1, width) @ turning).reshape(rows.shape)
    if Form.of(clip) == form:
        return rows
    channels = [rows[..., : form.dimensions]]
    if form.confidence:
        channels.append(rows[..., :1] * 0 + 1 if clip.confidence is None else rows[..., -1:])
    return np.concatenate(channels, -1)


@cache
def _turning(up: Up, dimensions: int, channels: int) -> Floats:
    """`upright_matrix` for row vectors, which may end in a confidence."""
    matrix = np.eye(channels, dtype=np.float32)
    matrix[:dimensions, :dimensions] = upright_matrix(up, dimensions).T
    return matrix


def _masked(values: Floats, valid: NDArray[np.bool_]) -> Floats:
    """Zero where not `valid`, even for NaN. A product of the bits is faster than `np.where`."""
    return (np.asarray(values, np.float32).view(np.uint32) * valid).view(np.float32)


def _digest(clip: Clip) -> int:
    """A hash of the seen coordinates, whatever the order of the persons and any empty frames."""
    occupied, digest = clip.present.any(0), xxhash.xxh3_64()
    for axis in range(clip.dimensions):
        bits = _masked(clip.keypoints[..., axis], clip.valid).view(np.uint32)
        digest.update(bits.sum(0, np.uint32).compress(occupied, 0).data)
    return int.from_bytes(digest.digest(), signed=True)
