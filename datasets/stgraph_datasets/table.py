"""Delimited text as people and spreadsheets save it, read with Polars."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from stgraph import StgraphError
from stgraph.data import File
from stgraph.limits import MAX_FILE_BYTES, check_limit

if TYPE_CHECKING:
    import polars as pl

BYTES_A_PIECE = 1 << 20
_LINES_A_ROW = 1000  # A quote that is still open after so many is a stray one.
_SEPARATORS = ",;\t|"
_LINES_BEFORE_HEADER = 20
_BLANKS = ["", "nan", "na", "n/a", "#n/a", "null", "none", "-"]


def column_key(name: str) -> str:
    """One spelling for `Frame Number`, `frameNumber` and `frame_number`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return re.sub(r"[\W_]+", "_", words).strip("_").lower()


@dataclass(frozen=True)
class Table:
    """Cells as trimmed text, under `column_key`s. `lines` gives each row's line in the file."""

    cells: pl.DataFrame
    lines: NDArray[np.int64]
    separator: str

    @classmethod
    def read(cls, file: File, is_header: Callable[[list[str]], bool], expected: str) -> Table:
        """The rows below the first line that `is_header` accepts. Blank rows are passed over."""
        return next(cls._parse([file.read_text()], is_header, expected))

    @classmethod
    def read_pieces(
        cls, file: File, is_header: Callable[[list[str]], bool], expected: str
    ) -> Iterator[Table]:
        """As `read`, some rows at a time."""
        return cls._parse(_blocks(file), is_header, expected)

    @classmethod
    def _parse(
        cls, blocks: Iterable[str], is_header: Callable[[list[str]], bool], expected: str
    ) -> Iterator[Table]:
        import polars as pl

        before, title = 0, None  # The lines of earlier blocks, and the header as it is written.
        for block in blocks:
            # A line break inside a quoted cell becomes a space, so that each row is one line.
            pieces = block.split('"')
            if len(pieces) % 2:
                pieces[1::2] = [" ".join(piece.splitlines()) for piece in pieces[1::2]]
            lines = '"'.join(pieces).replace("\r\n", "\n").replace("\r", "\n").split("\n")
            rows = pl.DataFrame({"text": lines}).with_row_index("line", offset=before + 1)
            before += len(lines) - 1
            if title is None:
                start, separator, names = _find_header(lines, is_header, expected)
                if repeated := [name for name in names if name and names.count(name) > 1]:
                    raise StgraphError(f"the column {repeated[0]!r} stands twice")
                title, rows = lines[start], rows[start + 1 :]
            text = pl.col("text")
            rows = rows.filter(
                (text.str.strip_chars(f' \t"{separator}') != "")
                & (text != title)
                & ~text.str.starts_with("#")
            )
            _check_widths(rows, separator, max(i for i, name in enumerate(names) if name) + 1)
            header = separator.join(name or f"_{index}" for index, name in enumerate(names))
            content = "\n".join([header, *rows["text"].to_list()]).encode()
            cells = pl.read_csv(
                content, separator=separator, infer_schema=False, truncate_ragged_lines=True
            )
            cells = cells.select(pl.all().fill_null("").str.strip_chars())
            yield cls(cells, rows["line"].to_numpy().astype(np.int64), separator)

    def __getitem__(self, rows: slice) -> Table:
        return Table(self.cells[rows], self.lines[rows], self.separator)

    def __add__(self, other: Table) -> Table:
        lines = np.concatenate([self.lines, other.lines])
        return Table(self.cells.vstack(other.cells), lines, self.separator)

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, *names: str) -> str | None:
        """The first of those columns that is there."""
        return next((name for name in names if name in self.cells.columns), None)

    def texts(self, column: str | None) -> list[str]:
        return [""] * len(self) if column is None else self.cells[column].to_list()

    def distinct(self, column: str | None) -> tuple[list[str], NDArray[np.int64]]:
        """A column's different texts, as they first occur, and each row's place among them."""
        import polars as pl

        if column is None:
            return [""], np.zeros(len(self), np.int64)
        texts = self.cells[column].unique(maintain_order=True).to_list()
        places = self.cells[column].cast(pl.Enum(texts)).to_physical()
        return texts, places.to_numpy().astype(np.int64)

    def numbers(self, columns: list[str]) -> NDArray[np.float64]:
        """[rows, columns], with NaN for a blank. Decimal commas are read as points."""
        import polars as pl

        cells = pl.concat([self.cells[column] for column in columns])
        commas = cells.str.contains(",", literal=True)
        if commas.any():
            if (points := cells.str.contains(".", literal=True)).any():
                odd = commas if commas.sum() <= points.sum() else points
                raise self._bad(cells, odd, columns, "mixes decimal commas and points with others")
            cells = cells.str.replace(",", ".", literal=True)
        cells = cells.str.replace("\N{MINUS SIGN}", "-", literal=True)
        values = cells.cast(pl.Float64, strict=False)
        if (bad := values.is_null()).any():
            bad &= ~cells.str.to_lowercase().is_in(_BLANKS)
        if bad.any():
            raise self._bad(cells, bad, columns, "is not a number")
        return values.to_numpy().reshape(len(columns), len(self)).T

    def error(self, row: int, problem: str) -> StgraphError:
        return StgraphError(f"line {self.lines[row]}: {problem}")

    def _bad(
        self, cells: pl.Series, where: pl.Series, columns: list[str], what: str
    ) -> StgraphError:
        column, row = divmod(first := int(where.arg_true()[0]), len(self))
        return self.error(row, f"{cells[first][:40]!r} in column {columns[column]} {what}")


def _blocks(file: File) -> Iterator[str]:
    """The text in whole lines, cut outside quoted cells."""
    with file.open() as stream:
        offset = 0
        while block := stream.read(BYTES_A_PIECE):
            lines, quotes = [block], block.count(b'"')
            for line in islice(iter(lambda: stream.readline(MAX_FILE_BYTES), b""), _LINES_A_ROW):
                lines.append(line)
                if not (quotes := quotes + line.count(b'"')) % 2:
                    break
            check_limit("a line's size in bytes", len(block := b"".join(lines)), MAX_FILE_BYTES)
            try:
                text = block.decode()
            except UnicodeDecodeError as error:
                error.start, error.end = error.start + offset, error.end + offset
                raise
            offset += len(block)
            yield text.removeprefix("\N{BYTE ORDER MARK}")


def _find_header(
    lines: list[str], is_header: Callable[[list[str]], bool], expected: str
) -> tuple[int, str, list[str]]:
    for index, line in enumerate(lines[:_LINES_BEFORE_HEADER]):
        separator = max(_SEPARATORS, key=line.count)
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        if is_header(names := list(map(column_key, cells))):
            return index, separator, names
    raise StgraphError(expected)


def _check_widths(rows: pl.DataFrame, separator: str, width: int) -> None:
    """Polars would pad a short row and cut a long one in silence."""
    bare = rows["text"].str.replace_all('"[^"]*"', "q")
    fields = bare.str.count_matches(separator, literal=True) + 1
    filled = (
        bare.str.strip_chars_end(f" {separator}").str.count_matches(separator, literal=True) + 1
    )
    if (bad := (fields < width) | (filled > width) | bare.str.contains('"', literal=True)).any():
        row = int(bad.arg_true()[0])
        raise StgraphError(
            f"line {rows['line'][row]} has {fields[row]} cells where the header has {width}: "
            "it is cut short, or has a stray separator or quote"
        )
