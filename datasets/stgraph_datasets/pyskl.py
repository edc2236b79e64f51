"""A PYSKL or MMAction2 annotation pickle as a dataset."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from stgraph import StgraphError
from stgraph.data import Dataset, DatasetRequest, Example, File, LeftOut, ReadOptions, Source, Split
from stgraph.data.reader import apply_options
from stgraph.data.reading import cause_of, naming
from stgraph_datasets.readers.pyskl import Annotations, PysklReader

_SPLIT_NAME = re.compile(r"(?:(.+)_)?(train|val|test)(\d*)")


class Pyskl(Dataset):
    """A PYSKL or MMAction2 pickle. Its splits are the protocols: xsub, xview, 1, 2, ..."""

    def __init__(self, request: DatasetRequest, *, kpfiles: str | None = None) -> None:
        self.request, self.path = request, request.locate()
        self.protocol = request.protocol or "default"
        self.kpfiles = Path(kpfiles) if kpfiles else self.path.parent / "kpfiles"

    @classmethod
    def claims(cls, path: Path) -> int:
        return 2 * (path.is_file() and path.suffix.lower() in PysklReader.suffixes)

    def watched(self) -> list[Path]:
        return [self.path, self.kpfiles]

    def sources(self) -> Iterator[Source]:
        with naming(self.path):
            found = Annotations.load(File(self.path), self.kpfiles)
        splits = self._splits(found)
        # Clips whose keypoints share a file come together, so that it is read once.
        order = sorted(
            range(len(found.entries)), key=lambda i: str(found.entries[i].get("raw_file"))
        )
        chosen: dict[int, Split | None] = {}
        for index in order:
            split = splits.get(found.name(index)) if splits else "any"
            if found.entries[index].get("label") is None and split in ("any", "train"):
                split = "unlabelled"
            chosen[index] = split
        for unlabelled in (False, True):
            part = {
                i: split for i, split in chosen.items() if (split == "unlabelled") == unlabelled
            }
            yield Source(
                str(self.path),
                "unlabelled" if unlabelled else "any",
                partial(_load, found, part),
                local=True,
            )

    def _splits(self, found: Annotations) -> dict[str, Split]:
        """The split of each clip in the chosen protocol."""
        protocols: dict[str, dict[str, list[str]]] = {}
        for key, names in found.splits.items():
            if not (match := _SPLIT_NAME.fullmatch(str(key))):
                raise StgraphError(
                    f"{self.path}: the split {key!r} is not a train, val or test one"
                )
            protocols.setdefault(match[1] or match[3] or "default", {})[match[2]] = names
        self.protocol = self.request.choose_protocol(list(protocols) or ["default"])
        lists = protocols.get(self.protocol, {})
        roles: dict[str, Split] = {"train": "train", "val": "test", "test": "test"}
        if "test" in lists:
            roles["val"] = "validation"
        if len(lists) == 1:
            roles["train"] = "any"
        splits: dict[str, Split] = {}
        for key in ("train", "val", "test"):  # A clip that is listed twice is never trained on.
            splits |= dict.fromkeys(map(str, lists.get(key, ())), roles[key])
        return splits


def _load(
    found: Annotations, splits: dict[int, Split | None], options: ReadOptions
) -> Iterator[Example | LeftOut]:
    for index, split in splits.items():
        name, label = found.name(index), found.entries[index].get("label")
        if split is None:
            yield LeftOut(name, "any", "it is in no split of this protocol")
            continue
        try:
            if split != "unlabelled" and not isinstance(label, str | int):
                raise StgraphError("its label is not one number or text")
            clip = apply_options(found.clip(index, options), options)
        except (ValueError, LookupError, TypeError) as error:
            yield LeftOut(name, split, cause_of(error), unreadable=True)
        else:
            yield Example(name, clip, str(label), split, format="pyskl")
