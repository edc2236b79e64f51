"""Kinetics-skeleton (Yan, Xiong and Lin, AAAI 2018; videos by Kay et al., 2017)."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from msgspec import Struct

from stgraph import StgraphError
from stgraph.data import Dataset, DatasetRequest, Example, File, ReadOptions, Source, Split, walk
from stgraph.data.reader import apply_options
from stgraph.data.reading import naming
from stgraph_datasets.published import size_remarks
from stgraph_datasets.readers.json_files import decode
from stgraph_datasets.readers.kinetics import read_labelled

_URL = "https://drive.google.com/open?id=1SPQ6FmFsjGg3f59uCWfdUWI-5HJM_YhZ"
_FOLDERS: dict[str, Split] = {"kinetics_train": "train", "kinetics_val": "test"}
_NOTE = re.compile(r"kinetics_(train|val)_label\.json|label_name\.txt")
_JSON = re.compile(r".+\.json", re.IGNORECASE)
_FPS = 30.0


class _Label(Struct, frozen=True, gc=False):
    label: str
    label_index: int


class Kinetics(Dataset):
    """Kinetics-skeleton: 400 actions, as OpenPose saw them in web video."""

    protocol = "train-val"

    def __init__(self, request: DatasetRequest) -> None:
        self.root = request.locate()
        files = walk(self.root, ordered=False) if self.root.exists() else ()
        if not any(file.folder in _FOLDERS for file in files):
            raise request.missing("its zip file, or kinetics_train/ and kinetics_val/,", _URL)

    @classmethod
    def claims(cls, path: Path) -> int:
        return 2 * (path.name == "kinetics-skeleton.zip" or any(path.glob("kinetics_train/")))

    def watched(self) -> list[Path]:
        return [self.root]

    @cached_property
    def _notes(self) -> list[File]:
        return list(walk(self.root, named=_NOTE))

    @cached_property
    def _labels(self) -> dict[str, _Label]:
        labels: dict[str, _Label] = {}
        shared: dict[_Label, _Label] = {}  # One object for each class, not for each clip.
        for file in self._notes:
            if file.suffix == ".json":
                with naming(file):
                    for name, label in decode(file, dict[str, _Label]).items():
                        labels[name] = shared.setdefault(label, label)
        return labels

    def classes(self) -> list[str] | None:
        """From `label_name.txt`, else from the label files if they name every class."""
        for file in self._notes:
            if file.suffix == ".txt":
                with naming(file):
                    return file.read_lines()
        names = {entry.label_index: entry.label for entry in self._labels.values()}
        return [names[index] for index in range(400)] if sorted(names) == [*range(400)] else None

    def sources(self) -> Iterator[Source]:
        """A file that is both zipped and unpacked counts once."""
        labels = self._labels
        seen: dict[str, set[str]] = {folder: set() for folder in _FOLDERS}
        for file in walk(self.root, named=_JSON):
            if (folder := file.folder) in seen and file.name not in seen[folder]:
                seen[folder].add(file.name)
                split, listed = _FOLDERS[folder], labels.get(file.stem)
                yield Source(
                    str(file), split, partial(_load, file, split, listed.label if listed else None)
                )

    def remarks(self, clips: Mapping[str, int]) -> list[str]:
        # Published counts include clips in which nobody is seen, which are left out here.
        return size_remarks(clips, 240_436, 19_796) if clips["train"] < 230_000 else []


def _load(file: File, split: Split, listed: str | None, options: ReadOptions) -> list[Example]:
    clip, label = read_labelled(file, options)
    if label and listed and label != listed:
        raise StgraphError(f"its label is {label!r}, but the label file says {listed!r}")
    if not (label or listed):
        raise StgraphError("neither it nor a label file gives its label")
    clip = apply_options(replace(clip, fps=_FPS), options)
    return [Example(f"{file.folder}/{file.stem}", clip, label or listed, split, format="kinetics")]
