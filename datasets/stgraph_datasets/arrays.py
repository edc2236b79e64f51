"""The preprocessed arrays of ST-GCN, 2s-AGCN and CTR-GCN as datasets."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from stgraph import StgraphError
from stgraph.data import Dataset, DatasetRequest, Example, File, ReadOptions, Source, Split
from stgraph.data.reader import apply_options
from stgraph.data.reading import naming
from stgraph_datasets.readers.npy import ArrayStream
from stgraph_datasets.readers.padded import check_holds_joints, unpad, upright
from stgraph_datasets.readers.pickles import unpickle

_DATA = re.compile(r"(.+)_data(_joint|_bone)?(_motion)?\.npy")
_CLIPS_TO_FIND_UP = 200


class StgcnArrays(Dataset):
    """ST-GCN's and 2s-AGCN's {train,val}_data[_joint].npy, with their _label.pkl files."""

    def __init__(self, request: DatasetRequest) -> None:
        path = request.locate()
        with naming(path):
            check_holds_joints(path.name)
        self.folder = path.parent if path.is_file() else path
        if not _parts(self.folder):
            protocols = [found.name for found in sorted(self.folder.glob("*/")) if _parts(found)]
            if not protocols:
                raise StgraphError(f"{path} holds no *_data.npy with a *_label.pkl beside it.")
            self.folder /= request.choose_protocol(protocols)
        self.protocol = self.folder.name

    @classmethod
    def claims(cls, path: Path) -> int:
        if path.is_file():
            return 3 * bool(re.search(r"(_label\.pkl|\.npy)$", path.name) and _parts(path.parent))
        return 3 * any(_parts(path / name) for name in ("", "xsub", "xview", "xset"))

    def watched(self) -> list[Path]:
        return [path for pair in _parts(self.folder).values() for path in pair]

    def sources(self) -> Iterator[Source]:
        parts = _parts(self.folder)
        roles: dict[str, Split] = {}
        if "train" in parts and parts.keys() & {"val", "test"}:
            roles = {
                "train": "train",
                "val": "validation" if "test" in parts else "test",
                "test": "test",
            }
        for part, (data, labels) in parts.items():
            split = roles.get(part, "any")
            yield Source(str(data), split, partial(_load_pair, data, labels, split), local=True)


def _parts(folder: Path) -> dict[str, tuple[Path, Path]]:
    """The joint file and the label file of each part, such as `train`."""
    matches = [(path, _DATA.fullmatch(path.name)) for path in sorted(folder.glob("*_data*.npy"))]
    return {
        match[1]: (path, labels)
        for path, match in matches
        if match and match[2] != "_bone" and not match[3]
        if (labels := folder / f"{match[1]}_label.pkl").exists()
    }


def _load_pair(
    data: Path, label_file: Path, split: Split, options: ReadOptions
) -> Iterator[Example]:
    with naming(label_file.name):
        content: Any = unpickle(File(label_file))
        names, labels = content
    with data.open("rb") as stream:
        array = ArrayStream(stream)
        if len(array.shape) != 5 or not array.shape[0] == len(names) == len(labels):
            raise StgraphError(
                f"it is {list(array.shape)}, "
                f"not [{len(labels)} clips, channels, frames, joints, persons]"
            )
        clips = (row.transpose(3, 1, 2, 0) for row in array.rows())
        yield from _examples(clips, names, labels, split, options, "stgcn-arrays")


class CtrgcnArrays(Dataset):
    """CTR-GCN's .npz, with x_train, y_train, x_test and y_test."""

    def __init__(self, request: DatasetRequest) -> None:
        self.path = request.locate()
        self.protocol = self.path.stem

    @classmethod
    def claims(cls, path: Path) -> int:
        if path.suffix.lower() != ".npz" or not zipfile.is_zipfile(path):
            return 0
        with zipfile.ZipFile(path) as archive:
            return 2 * ("x_train.npy" in archive.namelist())

    def watched(self) -> list[Path]:
        return [self.path]

    def sources(self) -> Iterator[Source]:
        splits: tuple[Split, ...] = ("train", "test")
        for split in splits:
            yield Source(f"{self.path} ({split})", split, partial(self._load, split), local=True)

    def _load(self, split: Split, options: ReadOptions) -> Iterator[Example]:
        with zipfile.ZipFile(self.path) as archive:
            labels = ArrayStream(archive.open(f"y_{split}.npy")).whole()
            array = ArrayStream(archive.open(f"x_{split}.npy"))
            joints = 25 if options.layout is None else options.layout.num_joints
            joints = 25 if array.shape[-1] % (3 * joints) else joints
            if (
                len(array.shape) != 3
                or array.shape[2] % (3 * joints)
                or array.shape[0] != len(labels)
            ):
                raise StgraphError(
                    f"x is {list(array.shape)}, "
                    f"not [{len(labels)} clips, frames, persons x {joints} x 3]"
                )
            clips = (row.reshape(len(row), -1, joints, 3).swapaxes(0, 1) for row in array.rows())
            names = [f"{split} {index}" for index in range(len(labels))]
            numbers = labels.argmax(1) if labels.ndim == 2 else labels
            yield from _examples(clips, names, numbers.tolist(), split, options, "ctrgcn-arrays")


def _examples(
    arrays: Iterable[NDArray[Any]],
    names: Sequence[object],
    labels: Sequence[int],
    split: Split,
    options: ReadOptions,
    format_name: str,
) -> Iterator[Example]:
    clips = (unpad(array, options) for array in arrays)
    if first := list(islice(clips, _CLIPS_TO_FIND_UP)):
        up = upright(first)
        for clip, name, label in zip(chain(first, clips), names, labels, strict=True):
            clip = apply_options(replace(clip, up=up), options)
            yield Example(str(name), clip, str(int(label)), split, format=format_name)
