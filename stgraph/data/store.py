"""The clip store: a dataset converted once, and memory-mapped from then on."""

from functools import cached_property
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from stgraph.data.dataset import LeftOut, Split
from stgraph.data.input import Form
from stgraph.data.packed import PackedClips
from stgraph.skeleton import Up

STORE_FORMAT = 1
SPLITS: tuple[Split, ...] = get_args(Split)

# One for each clip. A label, group or recording of -1 is unknown, and so is an fps of 0.
RECORD = np.dtype(
    [
        ("digest", "<i8"),
        ("label", "<i4"),
        ("group", "<i4"),
        ("recording", "<i4"),
        ("fps", "<f4"),
        ("missing", "<f4"),
        ("persons_left_out", "<i4"),
        ("false_bodies", "<i4"),
        ("split", "i1"),
    ]
)


class Contents(msgspec.Struct):
    """What a store holds besides its arrays."""

    format: int
    form: Form | None  # None when no clip could be read.
    up: Up  # Of most clips as they were read; in the store, y is up.
    protocol: str
    classes: list[str]
    formats: dict[str, int]
    left_out: list[LeftOut]
    remarks: list[str]
    digest: str  # Of every clip's content, name, label and split.


class Store:
    """A store's folder, opened. Everything is mapped at once, so it outlives a rebuild."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.contents = msgspec.json.decode((folder / "contents.json").read_bytes(), type=Contents)
        self.records: NDArray[np.void] = np.load(folder / "records.npy")
        self.extents: NDArray[np.void] = np.load(folder / "extents.npy")
        self._names = (folder / "names.json").read_bytes()
        if (form := self.contents.form) is not None:
            rows = np.memmap(folder / "rows.bin", "<f4", "r")
            self.clips = PackedClips(
                form,
                np.asarray(rows).reshape(-1, form.layout.num_joints, form.channels),
                np.asarray(np.memmap(folder / "table.bin", "<i4", "r")),
                self.extents,
            )

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def names(self) -> list[str]:
        return msgspec.json.decode(self._names, type=list[str])

    def indices(self, split: Split) -> NDArray[np.int64]:
        return np.flatnonzero(self.records["split"] == SPLITS.index(split))

    @property
    def unreadable(self) -> list[LeftOut]:
        return [entry for entry in self.contents.left_out if entry.unreadable]
