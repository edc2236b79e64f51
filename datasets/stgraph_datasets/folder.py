"""A folder of the user's own clips."""

import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from stgraph import StgraphError
from stgraph.data import Dataset, DatasetRequest, Example, LeftOut, ReadOptions, Source, Split, walk
from stgraph.data.reading import Recording, group_recordings, has_reader, naming
from stgraph.errors import unknown
from stgraph_datasets.manifest import Row, read_manifest

_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("unlabelled", "unlabeled"), "unlabelled"),
}
_TABLES = (".csv", ".tsv")


class Folder(Dataset):
    """Your own clips: PATH/{train,test}/<class>/<clip>, PATH/<class>/<clip>, or a manifest."""

    protocol = "folders"

    def __init__(self, request: DatasetRequest, *, manifest: str | None = None) -> None:
        path = request.locate()
        if not path.exists():
            raise StgraphError(f"{path}: no such folder")
        self.root = path.parent if path.suffix.lower() in _TABLES else path
        self.manifest = self.root / manifest if manifest else _manifest_at(path)

    @classmethod
    def claims(cls, path: Path) -> int:
        return int(path.is_dir() or path.suffix.lower() in (".zip", *_TABLES))

    def watched(self) -> list[Path]:
        return [self.root, *filter(None, [self.manifest])]

    def sources(self) -> Iterator[Source | LeftOut]:
        files = [file for file in walk(self.root) if file.path != self.manifest]
        for file in files:
            if not has_reader(file):
                yield LeftOut(self._name(str(file)), "any", "no reader takes this kind of file")
        recordings = {self._name(r.name): r for r in group_recordings(filter(has_reader, files))}
        if self.root.is_file() and len({name.partition("/")[0] for name in recordings}) == 1:
            recordings = {name.partition("/")[2]: found for name, found in recordings.items()}
        rows, labelling = self._rows(recordings)
        named = {row.label for listed in rows.values() for row in listed}
        stated = {_SPLITS.get(row.split.lower()) for listed in rows.values() for row in listed}
        places = {name: _place(name, recording) for name, recording in recordings.items()}
        stated |= {split for split, _ in places.values()}
        _check_spelling({(label, label) for label in named} if labelling else set(places.values()))
        for name, recording in recordings.items():
            split, label = places[name]
            if (
                name not in rows
                and split != "unlabelled"
                and (not label or (labelling and label not in named))
            ):
                reason = "it is not in the manifest" if labelling else "it is in no class folder"
                yield LeftOut(name, split, reason)
                continue
            parts = []
            for row in rows.get(name, [None]):
                own = row.label or None if row and labelling else label
                own_split = _SPLITS[row.split.lower()] if row and row.split else split
                parts.append((row, own, _settle(own_split, stated) if own else "unlabelled"))
            for unlabelled in (False, True):
                if chosen := [part for part in parts if (part[2] == "unlabelled") == unlabelled]:
                    load = partial(_load, name, recording, chosen)
                    yield Source(recording.name, chosen[0][2], load)

    def _name(self, path: str) -> str:
        return unicodedata.normalize("NFC", Path(path).relative_to(self.root).as_posix())

    def _rows(self, recordings: dict[str, Recording]) -> tuple[dict[str, list[Row]], bool]:
        """The manifest's rows for each recording, and whether it gives the labels."""
        if self.manifest is None:
            return {}, False
        by_spelling: dict[str, set[str]] = {}
        for name, recording in recordings.items():
            path = PurePosixPath(name)
            holder = [str(path.parent)] if recording.reader else []
            for spelling in (name, name.removesuffix(path.suffix), path.name, path.stem, *holder):
                by_spelling.setdefault(spelling, set()).add(name)
        grouped: dict[str, list[Row]] = {}
        problems = []
        with naming(self.manifest):
            rows, labelling = read_manifest(self.manifest)
            for row in rows:
                file = PurePosixPath(unicodedata.normalize("NFC", row.file).replace("\\", "/"))
                written = str(file).removeprefix(f"{self.root.as_posix()}/")
                found = {written} if written in recordings else by_spelling.get(written, set())
                if row.split and row.split.lower() not in _SPLITS:
                    problems.append(f"line {row.line}: {unknown('split', row.split, _SPLITS)}")
                elif len(found) != 1:
                    cause = (
                        f"could be {' or '.join(sorted(found))}" if found else "is no clip there"
                    )
                    problems.append(f"line {row.line}: {row.file} {cause}")
                else:
                    label = unicodedata.normalize("NFC", row.label)
                    grouped.setdefault(min(found), []).append(replace(row, label=label))
            if problems:
                raise StgraphError("\n  ".join(problems))
        return grouped, labelling


def _manifest_at(path: Path) -> Path | None:
    if path.is_file():
        return path if path.suffix.lower() in _TABLES else None
    tables = (file for file in sorted(path.iterdir()) if file.suffix.lower() in _TABLES)
    return next((file for file in tables if file.stem.lower() == "manifest"), None)


def _place(name: str, recording: Recording) -> tuple[Split, str | None]:
    """The split and the class that a clip's folders give it."""
    folders = list(PurePosixPath(name).parts)
    # Per-frame files with no name of their own are named by their folder.
    if recording.reader is None or Path(recording.name) != Path(str(recording.first)).parent:
        folders.pop()
    split = _SPLITS.get(folders[0].lower(), "any") if folders else "any"
    classes = folders[split != "any" :]
    return split, classes[0] if classes and split != "unlabelled" else None


def _check_spelling(places: set[tuple[Any, str | None]]) -> None:
    """`Wave` and `wave` may be one class or two, unless they are folders side by side."""
    spellings: dict[str, set[str]] = {}
    for _, label in places:
        if label:
            key = unicodedata.normalize("NFKC", label).casefold().strip(" .")
            spellings.setdefault(key, set()).add(label)
    for labels in spellings.values():
        together = any(all((where, label) in places for label in labels) for where, _ in places)
        if len(labels) > 1 and not together:
            raise StgraphError(
                f"The labels {' and '.join(map(repr, sorted(labels)))} are nearly the same: "
                "spell them alike, or make them clearly different."
            )


def _settle(split: Split, stated: set[Split | None]) -> Split:
    """Without test clips, validation clips serve as them; without either, stgraph splits."""
    if "test" in stated or split == "unlabelled":
        return split
    if "validation" in stated:
        return "test" if split == "validation" else split
    return "any"


def _load(
    name: str,
    recording: Recording,
    parts: list[tuple[Row | None, str | None, Split]],
    options: ReadOptions,
) -> Iterator[Example | LeftOut]:
    whole, format_name = recording.read(options)
    for row, label, split in parts:
        clip, title = whole, name
        if row is not None:
            clip = replace(clip, fps=row.fps or clip.fps)
            if row.start is not None or row.end is not None:
                try:
                    start, stop = row.stretch(clip)
                except StgraphError as error:
                    yield LeftOut(
                        name, split, f"manifest line {row.line}: {error}", unreadable=True
                    )
                    continue
                clip, title = clip.cut(start, stop), f"{name}[{start}:{stop}]"
        group = row.group or None if row else None
        yield Example(title, clip, label, split, group, name, format_name)
