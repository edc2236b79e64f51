"""Many prepared clips at their true lengths, in three flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stgraph.data.input import Form
from stgraph.data.prepare import Prepared
from stgraph.skeleton.clip import Floats

EXTENT = np.dtype([("row", "<i8"), ("entry", "<i8"), ("frames", "<i4"), ("persons", "<i4")])


@dataclass(frozen=True)
class PackedClips:
    """The clips' rows and tables end to end. Row 0 is all NaN, and stands for nobody.

    Shapes:
        rows: [person-frames + 1, joints, channels]
        table: [entries]
        extents: [clips] of EXTENT: the rows and table entries before each clip, and its shape
    """

    form: Form
    rows: Floats
    table: NDArray[np.int32]
    extents: NDArray[np.void]

    @classmethod
    def of(cls, clips: Sequence[Prepared]) -> "PackedClips":
        form = clips[0].form
        return cls(
            form,
            np.concatenate([empty_row(form), *(clip.rows for clip in clips)]),
            np.concatenate([clip.table.ravel() for clip in clips]),
            extents_of([(len(clip.rows), *clip.table.shape) for clip in clips]),
        )

    def __len__(self) -> int:
        return len(self.extents)

    def row_numbers(self, clips: NDArray[np.int64], frames: NDArray[np.int64]) -> NDArray[np.int64]:
        """Rows [clips, persons, picks] for `frames` [clips, picks]. A negative frame is nobody."""
        extent = self.extents.take(clips)[:, None, None]
        person = np.arange(extent["persons"].max())[:, None]
        there = (person < extent["persons"]) & (frames[:, None] >= 0)
        entry = extent["entry"] + frames[:, None] * extent["persons"] + person
        row = self.table.take(entry * there) * there
        return np.where(row > 0, row + extent["row"], 0)


def empty_row(form: Form) -> Floats:
    return np.full((1, form.layout.num_joints, form.channels), np.nan, np.float32)


def extents_of(shapes: Sequence[tuple[int, ...]] | NDArray[np.int64]) -> NDArray[np.void]:
    """Extents from each clip's (rows, frames, persons)."""
    rows, frames, persons = np.asarray(shapes, np.int64).reshape(-1, 3).T
    extents = np.empty(len(rows), EXTENT)
    extents["row"] = rows.cumsum() - rows
    extents["entry"] = (frames * persons).cumsum() - frames * persons
    extents["frames"], extents["persons"] = frames, persons
    return extents
