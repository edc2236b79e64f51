"""Writing a store, a clip at a time, in memory that does not grow with the keypoints."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from stgraph.data.dataset import Dataset, LeftOut, Source
from stgraph.data.ingest import Ingested, Ingestion
from stgraph.data.input import Form
from stgraph.data.packed import empty_row, extents_of
from stgraph.data.store import RECORD, SPLITS, STORE_FORMAT, Contents
from stgraph.errors import StgraphError, unknown
from stgraph.skeleton import Layout, Up, common_layout
from stgraph.terminal import progress_bar


def write_store(folder: Path, dataset: Dataset, ingestion: Ingestion) -> None:
    """Fill `folder`. Unless a form is asked for, the clips get the richest that they all have."""
    listed = list(dataset.sources())
    writer, remarks = _write_clips(folder, listed, ingestion), []
    if len(writer.guessed) > 1:
        ingestion = replace(ingestion, guessed=writer.guessed.most_common(1)[0][0])
        writer = _write_clips(folder, listed, ingestion)
    if len(forms := writer.forms) > 1:
        mixture = "The clips mix " + " and ".join(
            f"{form} ({name})" for form, name in forms.items()
        )
        try:
            layout = common_layout([form.layout for form in forms])
        except StgraphError:
            raise StgraphError(f"{mixture}, which have no joints in common.") from None
        common = Form(layout, min(f.dimensions for f in forms), all(f.confidence for f in forms))
        writer = _write_clips(folder, listed, replace(ingestion, form=common))
        remarks = [f"{mixture}: all are brought to {common}"]
    writer.finish(folder, dataset, remarks)
    for path in folder.iterdir():
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def _write_clips(folder: Path, listed: list[Source | LeftOut], ingestion: Ingestion) -> "_Writer":
    sources = [source for source in listed if isinstance(source, Source)]
    labelled = [source for source in sources if source.split != "unlabelled"]
    unlabelled = [source for source in sources if source.split == "unlabelled"]
    with (
        progress_bar("Reading clips", len(sources)) as bar,
        (folder / "rows.bin").open("wb") as rows,
        (folder / "table.bin").open("wb") as table,
    ):
        writer = _Writer(rows, table)
        writer.add(entry for entry in listed if isinstance(entry, LeftOut))
        writer.add(ingestion.run(labelled, bar.advance))
        writer.add(replace(ingestion, window=writer.usual_length()).run(unlabelled, bar.advance))
    return writer


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key by which `class2` comes before `class10`."""
    return [
        (int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", name)
    ]


class _Writer:
    def __init__(self, rows: IO[bytes], table: IO[bytes]) -> None:
        self.rows, self.table = rows, table
        self.forms: dict[Form, str] = {}  # With the first clip of each.
        self.guessed: Counter[Layout] = Counter()
        self.names: list[str] = []
        self.records: list[tuple[Any, ...]] = []
        self.shapes: list[tuple[int, ...]] = []
        self.left_out: list[LeftOut] = []
        self.formats: Counter[str] = Counter()
        self.ups: Counter[Up] = Counter()
        self.labels: dict[str, int] = {}
        self.groups: dict[str, int] = {}
        self.recordings: dict[str, int] = {}
        self.digest = hashlib.sha256()

    def add(self, outcomes: Iterable[Ingested | LeftOut]) -> None:
        for outcome in outcomes:
            if isinstance(outcome, LeftOut):
                name, reason = _printable(outcome.name), _printable(outcome.reason)
                self.left_out.append(msgspec.structs.replace(outcome, name=name, reason=reason))
            else:
                self._add_clip(outcome)

    def _add_clip(self, found: Ingested) -> None:
        clip = found.clip
        if not self.forms:
            self.rows.write(empty_row(clip.form).data)
        self.forms.setdefault(clip.form, _printable(found.name))
        if found.layout_guessed:
            self.guessed[clip.form.layout] += 1
        self.ups[clip.up] += 1
        for file, array in ((self.rows, clip.rows), (self.table, clip.table)):
            file.write(content := np.ascontiguousarray(array).ravel().view(np.uint8).data)
            self.digest.update(content)
        self.names.append(_printable(found.name))
        self.shapes.append((len(clip.rows), *clip.table.shape))
        if found.format:
            self.formats[found.format] += 1
        self.records.append(
            (
                clip.digest,
                _code(self.labels, None if found.split == "unlabelled" else found.label),
                _code(self.groups, found.group),
                _code(self.recordings, found.recording),
                clip.fps or 0,
                clip.missing,
                clip.persons_left_out,
                found.false_bodies,
                SPLITS.index(found.split),
            )
        )

    def usual_length(self) -> tuple[int, float | None] | None:
        """The median frames of the clips so far, and seconds where their rates are known."""
        if not self.shapes:
            return None
        frames, fps = np.array(self.shapes)[:, 1], np.array(self.records, RECORD)["fps"]
        return int(np.median(frames)), float(np.median(frames / fps)) if fps.all() else None

    def finish(self, folder: Path, dataset: Dataset, remarks: list[str]) -> None:
        records = np.array(self.records, RECORD)
        classes = dataset.classes() or sorted(self.labels, key=natural_order)
        if strange := self.labels.keys() - classes:
            raise unknown("class", min(strange), classes)
        records["label"] = np.array([*map(classes.index, self.labels), -1])[records["label"]]
        classes = list(map(_printable, classes))
        names = msgspec.json.encode(self.names)
        for part in (names, msgspec.json.encode(classes), records.tobytes()):
            self.digest.update(part)
        counts = {
            str(split): int((records["split"] == code).sum()) for code, split in enumerate(SPLITS)
        }
        contents = Contents(
            STORE_FORMAT,
            next(iter(self.forms), None),
            max(self.ups, key=self.ups.__getitem__, default="y"),
            dataset.protocol,
            classes,
            dict(self.formats),
            self.left_out,
            remarks + dataset.remarks(counts),
            self.digest.hexdigest(),
        )
        np.save(folder / "records.npy", records)
        np.save(folder / "extents.npy", extents_of(self.shapes))
        (folder / "names.json").write_bytes(names)
        (folder / "contents.json").write_bytes(msgspec.json.encode(contents))


def _code(codes: dict[str, int], name: str | None) -> int:
    return -1 if name is None else codes.setdefault(name, len(codes))


def _printable(name: str) -> str:
    """File names may hold bytes that are no text."""
    return name.encode(errors="backslashreplace").decode()
