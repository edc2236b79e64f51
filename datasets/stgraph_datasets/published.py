"""What the published datasets share: one labelled clip in each file."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from stgraph.data import Example, File, ReadOptions, Source, Split, walk
from stgraph.data.reading import Recording


def matching(root: Path, pattern: re.Pattern[str]) -> Iterator[tuple[File, re.Match[str]]]:
    """The files below `root` whose names fit. One that is both zipped and unpacked counts once."""
    seen = set()
    for file in walk(root, named=pattern) if root.exists() else ():
        if (match := pattern.fullmatch(file.name)) and file.name not in seen:
            seen.add(file.name)
            yield file, match


def labelled_source(file: File, label: str, split: Split, subject: str) -> Source:
    return Source(str(file), split, partial(_load, file, label, split, subject))


def _load(
    file: File, label: str, split: Split, subject: str, options: ReadOptions
) -> list[Example]:
    clip, format_name = Recording(file.stem, (file,)).read(options)
    return [Example(file.stem, clip, label, split, subject, format=format_name)]


def holds(root: Path, pattern: re.Pattern[str]) -> bool:
    return root.exists() and any(walk(root, ordered=False, named=pattern))


def size_remarks(clips: Mapping[str, int], train: int, test: int) -> list[str]:
    """A warning when the splits are not the size that was published."""
    if (clips["train"], clips["test"]) == (train, test):
        return []
    return [
        f"These are {clips['train']:,} training and {clips['test']:,} test clips, where the "
        f"published split has {train:,} and {test:,}: accuracy is not comparable with papers'"
    ]
