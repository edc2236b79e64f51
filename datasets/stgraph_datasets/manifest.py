"""The table that labels a folder's files, or stretches of them."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from stgraph import Clip, StgraphError
from stgraph.data import File
from stgraph_datasets.table import Table

_FILE = ("file", "filename", "file_name", "path", "clip", "recording")
_LABEL = ("label", "class", "action")
_SECONDS = ("_s", "_sec", "_seconds", "_time")
_FEWEST_FRAMES = 8  # Bare `start` and `end` that give shorter stretches may well be seconds.


@dataclass(frozen=True)
class Row:
    line: int
    in_seconds: bool
    file: str
    label: str
    group: str
    split: str
    fps: float | None
    start: float | None
    end: float | None

    def stretch(self, clip: Clip) -> tuple[int, int]:
        """The first frame and the one after the last, counted from the recording's frame 0."""
        if self.in_seconds and not clip.fps and (self.start or self.end):
            raise StgraphError("times in seconds need a frame rate: add an fps column, or --fps")
        rate = clip.fps if self.in_seconds and clip.fps else 1
        # Files count from 0 or 1, and some list no frame until someone is in sight.
        lead = clip.first_frame if clip.first_frame > 1 else 0
        start = round((self.start or 0) * rate) - lead
        stop = clip.frames if self.end is None else round(self.end * rate) - lead
        if start >= clip.frames or stop > clip.frames + max(clip.fps or 0, 1):
            raise StgraphError(
                f"the stretch ends after the recording's {clip.frames + lead} frames"
            )
        return max(start, 0), min(max(stop, 0), clip.frames)


def read_manifest(path: Path) -> tuple[list[Row], bool]:
    """The rows, and whether there is a label column."""
    table = Table.read(
        File(path),
        lambda names: any(name in names for name in _FILE),
        "it has no header with a `file` column",
    )
    columns = (_FILE, _LABEL, ("group", "subject"), ("split",))
    files, labels, groups, splits = (table.texts(table.find(*names)) for names in columns)
    rates = _numbers(table, table.find("fps", "frame_rate"))
    starts, ends, in_seconds = _stretches(table)
    rows = []
    for index, values in enumerate(
        zip(files, labels, groups, splits, rates, starts, ends, strict=True)
    ):
        rows.append(row := Row(int(table.lines[index]), in_seconds, *values))
        if not row.file:
            raise table.error(index, "it names no file")
        if row.fps is not None and not 0 < row.fps < math.inf:
            raise table.error(index, f"fps must be positive, not {row.fps}")
        if not 0 <= (row.start or 0) < (math.inf if row.end is None else min(row.end, 1e12)):
            raise table.error(index, "the start must be 0 or more, and before the end")
    return rows, table.find(*_LABEL) is not None


def _stretches(table: Table) -> tuple[list[float | None], list[float | None], bool]:
    first, last = (
        table.find(edge, f"{edge}_frame", *(edge + unit for unit in _SECONDS))
        for edge in ("start", "end")
    )
    names = [name for name in (first, last) if name]
    if strange := [
        c for c in table.cells.columns if re.match("start|end|stop", c) and c not in names
    ]:
        raise StgraphError(
            f"the column {strange[0]} is not known: use start_frame or start_seconds"
        )
    if len({name.endswith(_SECONDS) for name in names}) > 1:
        raise StgraphError(f"{first} and {last} are in different units")
    starts, ends = _numbers(table, first), _numbers(table, last)
    if not any(name in ("start", "end") for name in names):
        return starts, ends, any(name.endswith(_SECONDS) for name in names)
    clock = any(":" in text for name in names for text in table.texts(name))
    if clock or any(value and value % 1 for value in starts + ends):
        return starts, ends, True
    lengths = [end - (start or 0) for start, end in zip(starts, ends, strict=True) if end]
    if lengths and 0 < median(lengths) < _FEWEST_FRAMES:
        raise StgraphError(
            f"start and end are {median(lengths):g} apart, which may be seconds or frames: name "
            "them start_seconds and end_seconds, or start_frame and end_frame"
        )
    return starts, ends, False


def _numbers(table: Table, column: str | None) -> list[float | None]:
    if column is None:
        return [None] * len(table)
    if any(":" in text for text in table.texts(column)):
        return [_clock(table, row, text) for row, text in enumerate(table.texts(column))]
    return [
        None if math.isnan(value) else value for value in table.numbers([column])[:, 0].tolist()
    ]


def _clock(table: Table, row: int, text: str) -> float | None:
    """`1:05.5` and `0:01:05.5` as seconds."""
    if text and not re.fullmatch(r"(\d+:){0,2}\d+([.,]\d+)?", text):
        raise table.error(row, f"{text!r} is not a time")
    parts = reversed(text.replace(",", ".").split(":"))
    return sum(float(part) * 60**place for place, part in enumerate(parts)) if text else None
