"""Writing a store, a clip at a time, in memory that does not grow with the keypoints."""

import os
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import msgspec
import numpy as np
import xxhash

from stgraph.data.dataset import Dataset, LeftOut, Source
from stgraph.data.ingest import Ingested, Ingestion
from stgraph.data.input import Form, InputSpec
from stgraph.data.packed import extents_of
from stgraph.data.reader import ReadOptions
from stgraph.data.store import RECORD, SPLITS, STORE_FORMAT, Contents
from stgraph.errors import StgraphError, unknown
from stgraph.skeleton import Layout, Up, common_layout
from stgraph.terminal import Bar, progress_bar

_MOST_KEPT = 2000


def write_store(
    folder: Path, dataset: Dataset, options: ReadOptions, spec: InputSpec, form: Form | None
) -> None:
    """Fill `folder`. Unless a form is asked for, the clips get the richest that they all have."""
    ingestion = Ingestion(folder / "rows.bin", options, spec, form)
    listed = _Sources(dataset)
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


class _Sources:
    """A dataset's sources, counted. Many are listed anew for each use, rather than kept."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.local = dataset, False
        self.left_out: list[LeftOut] = []
        self.counts: Counter[bool] = Counter()  # By whether they are labelled.
        self.kept: list[Source] | None = []
        for source in dataset.sources():
            if isinstance(source, LeftOut):
                self.left_out.append(source)
                continue
            self.counts[source.split != "unlabelled"] += 1
            self.local |= source.local
            if self.kept is not None and len(self.kept) < _MOST_KEPT:
                self.kept.append(source)
            else:
                self.kept = None

    def read(self, ingestion: Ingestion, labelled: bool, bar: Bar) -> Iterator[Ingested | LeftOut]:
        if count := self.counts[labelled]:
            chosen = (
                source
                for source in self.kept or self.dataset.sources()
                if isinstance(source, Source) and (source.split != "unlabelled") == labelled
            )
            yield from ingestion.run(chosen, count, self.local, bar.advance)


def _write_clips(folder: Path, listed: _Sources, ingestion: Ingestion) -> "_Writer":
    ingestion.rows.write_bytes(b"")
    with (
        progress_bar("Reading clips", listed.counts.total()) as bar,
        (folder / "table.bin").open("wb") as table,
    ):
        writer = _Writer(table)
        writer.add(listed.left_out)
        writer.add(listed.read(ingestion, True, bar))
        writer.add(listed.read(replace(ingestion, window=writer.usual_length()), False, bar))
    return writer


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key by which `class2` comes before `class10`."""
    return [
        (int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", name)
    ]


class _Writer:
    def __init__(self, table: IO[bytes]) -> None:
        self.table = table
        self.forms: dict[Form, str] = {}  # With the first clip of each.
        self.guessed: Counter[Layout] = Counter()
        # For each clip, with no object of its own: a name in JSON, a RECORD, and its row and shape.
        self.names, self.records, self.shapes = bytearray(), bytearray(), array("q")
        self.left_out: list[LeftOut] = []
        self.formats: Counter[str] = Counter()
        self.ups: Counter[Up] = Counter()
        self.labels: dict[str, int] = {}
        self.groups: dict[str, int] = {}
        self.recordings: dict[str, int] = {}
        self.digest = xxhash.xxh3_128()

    def add(self, outcomes: Iterable[Ingested | LeftOut]) -> None:
        for outcome in outcomes:
            if isinstance(outcome, LeftOut):
                name, reason = _printable(outcome.name), _printable(outcome.reason)
                self.left_out.append(msgspec.structs.replace(outcome, name=name, reason=reason))
            else:
                self._add_clip(outcome)

    def _add_clip(self, found: Ingested) -> None:
        clip = found.clip
        self.forms.setdefault(clip.form, name := _printable(found.name))
        if found.layout_guessed:
            self.guessed[clip.form.layout] += 1
        self.ups[clip.up] += 1
        self.table.write(table := clip.table.tobytes())
        self.digest.update(found.checksum + table)
        self.names += b"," + msgspec.json.encode(name)
        self.shapes.extend((found.row, *clip.table.shape))
        if found.format:
            self.formats[found.format] += 1
        record = (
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
        self.records += np.array(record, RECORD).tobytes()

    def usual_length(self) -> tuple[int, float | None] | None:
        """The median frames of the clips so far, and seconds where their rates are known."""
        if not self.shapes:
            return None
        frames, fps = np.array(self.shapes[1::3]), np.frombuffer(self.records, RECORD)["fps"]
        return int(np.median(frames)), float(np.median(frames / fps)) if fps.all() else None

    def finish(self, folder: Path, dataset: Dataset, remarks: list[str]) -> None:
        records = np.frombuffer(self.records, RECORD)
        classes = dataset.classes() or sorted(self.labels, key=natural_order)
        if strange := self.labels.keys() - classes:
            raise unknown("class", min(strange), classes)
        records["label"] = np.array([*map(classes.index, self.labels), -1])[records["label"]]
        classes = list(map(_printable, classes))
        names = b"[%b]" % bytes(self.names[1:])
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
        extents = extents_of(np.asarray(self.shapes))
        extents["row"] = self.shapes[::3]  # Workers write in the order in which they finish.
        np.save(folder / "extents.npy", extents)
        (folder / "names.json").write_bytes(names)
        (folder / "contents.json").write_bytes(msgspec.json.encode(contents))


def _code(codes: dict[str, int], name: str | None) -> int:
    return -1 if name is None else codes.setdefault(name, len(codes))


def _printable(name: str) -> str:
    """File names may hold bytes that are no text."""
    return name.encode(errors="backslashreplace").decode()
