"""Kinetics-skeleton (Yan, Xiong and Lin, AAAI 2018; videos by Kay et al., 2017)."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from msgspec import Struct

from stgraph import StgraphError
from stgraph.data import Dataset, DatasetRequest, Example, File, ReadOptions, Source, Split, walk
from stgraph.data.reading import apply_options, naming
from stgraph_datasets.published import size_remarks
from stgraph_datasets.readers.json_files import decode
from stgraph_datasets.readers.kinetics import read_labelled

_URL = "https://drive.google.com/open?id=1SPQ6FmFsjGg3f59uCWfdUWI-5HJM_YhZ"
_FOLDERS: dict[str, Split] = {"kinetics_train": "train", "kinetics_val": "test"}
_FPS = 30.0


class _Label(Struct):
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
    def _files(self) -> list[File]:
        """A file that is both zipped and unpacked counts once."""
        return list({(file.folder, file.name): file for file in walk(self.root)}.values())

    @cached_property
    def _labels(self) -> dict[str, _Label]:
        labels: dict[str, _Label] = {}
        for file in self._files:
            if file.name.removesuffix("_label.json") in _FOLDERS:
                with naming(file):
                    labels |= decode(file, dict[str, _Label])
        return labels

    def classes(self) -> list[str] | None:
        """From `label_name.txt`, else from the label files if they name every class."""
        for file in self._files:
            if file.name == "label_name.txt":
                with naming(file):
                    return file.read_lines()
        names = {entry.label_index: entry.label for entry in self._labels.values()}
        return [names[index] for index in range(400)] if sorted(names) == [*range(400)] else None

    def sources(self) -> Iterator[Source]:
        for file in self._files:
            if file.suffix == ".json" and (split := _FOLDERS.get(file.folder)):
                listed = self._labels[file.stem].label if file.stem in self._labels else None
                yield Source(str(file), split, partial(_load, file, split, listed))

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
