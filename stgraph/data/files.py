"""Files on disk or inside a zip archive, and finding them."""

import marshal
import os
import re
import zipfile
from array import array
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
import xxhash

from stgraph.errors import StgraphError
from stgraph.limits import MAX_FILE_BYTES, check_limit

PathLike: TypeAlias = str | os.PathLike[str]

_CLUTTER = {"__MACOSX", "Thumbs.db", "desktop.ini", "__pycache__"}
_LAST_NUMBER = re.compile(r"([0-9]{1,18})([^0-9]*)\Z")
_FACTS_AT_ONCE = 4096


@dataclass(frozen=True, slots=True)
class File:
    """`path` itself or, with `member`, that entry of the zip archive at `path`."""

    path: Path
    member: str | None = None

    @property
    def name(self) -> str:
        return self.path.name if self.member is None else self.member.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0] or self.name

    @property
    def suffix(self) -> str:
        stem, dot, ending = self.name.rpartition(".")
        return (dot + ending).lower() if stem else ""

    @property
    def folder(self) -> str:
        """The name of the folder that holds it."""
        return ("", *(self.path.parts if self.member is None else self.member.split("/")))[-2]

    @property
    def size(self) -> int:
        if self.member is None:
            return self.path.stat().st_size
        return _archive(self.path).getinfo(self.member).file_size

    def open(self) -> IO[bytes]:
        if self.member is None:
            return self.path.open("rb")
        return _archive(self.path).open(self.member)

    def read_bytes(self) -> bytes:
        check_limit("its size in bytes", size := self.size, MAX_FILE_BYTES)
        if not size:
            raise StgraphError("the file is empty")
        with self.open() as file:
            return file.read()

    def read_text(self) -> str:
        return self.read_bytes().decode("utf-8-sig")

    def read_lines(self) -> list[str]:
        """The lines that are not blank, trimmed."""
        return list(filter(None, map(str.strip, self.read_text().splitlines())))

    def __str__(self) -> str:
        return str(self.path) if self.member is None else f"{self.path}/{self.member}"


class NumberedFiles(Collection[File]):
    """A recording's per-frame files, in order. Of names alike, each is kept as its number alone."""

    def __init__(self) -> None:
        # By archive, or else "", and what stands before the digits, their count and what follows.
        self._numbers: dict[tuple[str, str, int, str], array[int]] = {}

    def add(self, file: File) -> None:
        archive, name = ("", str(file)) if file.member is None else (str(file.path), file.member)
        match = _LAST_NUMBER.search(name)
        head, digits, tail = (name[: match.start()], *match.groups()) if match else (name, "", "")
        key = archive, head, len(digits), tail
        self._numbers.setdefault(key, array("q")).append(int(digits or 0))

    def __iter__(self) -> Iterator[File]:
        for (archive, head, width, tail), numbers in sorted(self._numbers.items()):
            for number in np.sort(numbers):
                name = f"{head}{number:0{width}}{tail}" if width else head
                yield File(Path(archive), name) if archive else File(Path(name))

    def __len__(self) -> int:
        return sum(map(len, self._numbers.values()))

    def __contains__(self, file: object) -> bool:
        return any(file == own for own in self)


def is_clutter(name: str) -> bool:
    """Hidden files, and what operating systems and spreadsheets leave in folders."""
    return name.startswith((".", "~$")) or name in _CLUTTER


def children(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not is_clutter(path.name))


def entries(folder: str | Path) -> Iterator[os.DirEntry[str]]:
    """What is in a folder, without clutter, in no order and without holding it all."""
    with os.scandir(folder) as listing:
        yield from (entry for entry in listing if not is_clutter(entry.name))


def _scan(folder: Path, ordered: bool, above: frozenset[int]) -> Iterator[tuple[Path, str]]:
    """The folder and name of every file below `folder`. Links are followed, but not in circles."""
    if (inode := folder.stat().st_ino) in above or _is_run(str(folder)):
        return
    # A folder's name is marked by a last character that sorts before any other.
    names = (entry.name + "\0" * entry.is_dir() for entry in entries(folder))
    for name in sorted(names) if ordered else names:
        if name.endswith("\0"):
            yield from _scan(folder / name[:-1], ordered, above | {inode})
        else:
            yield folder, name


def walk(root: Path, ordered: bool = True, named: re.Pattern[str] | None = None) -> Iterator[File]:
    """Every file at or below `root`, with each zip archive's members in place of the archive.

    With `named`, only those whose whole name fits it.
    """
    found = _scan(root, ordered, frozenset()) if root.is_dir() else [(root.parent, root.name)]
    for folder, name in found:
        if name.lower().endswith(".zip"):
            for member in sorted(_archive(path := folder / name).namelist()):
                parts = member.split("/")
                fits = named is None or named.fullmatch(parts[-1])
                if fits and parts[-1] and not any(map(is_clutter, parts)):
                    yield File(path, member)
        elif named is None or named.fullmatch(name):
            yield File(folder / name)


def fingerprint(folder: str, _above: frozenset[int] = frozenset()) -> bytes:
    """A hash of the name, size and change time of every file below `folder`."""
    # Asking by descriptor spares the system a walk along the whole path for each file.
    place = os.open(folder, os.O_RDONLY) if os.scandir in os.supports_fd else folder
    found: list[object] = []
    try:
        if (inode := os.stat(place).st_ino) in _above or _is_run(folder):  # noqa: PTH116
            return b""
        for entry in os.scandir(place):
            if is_clutter(name := entry.name):
                continue
            if entry.is_dir():
                found += name, fingerprint(f"{folder}/{name}", _above | {inode})
            elif entry.is_file():
                status = entry.stat()
                found += name, status.st_size, status.st_ctime_ns, status.st_mtime_ns
            if len(found) > _FACTS_AT_ONCE:
                found = [_hash(found)]
    finally:
        if isinstance(place, int):
            os.close(place)
    return _hash(found)


def _hash(facts: list[object]) -> bytes:
    return xxhash.xxh3_128_digest(marshal.dumps(facts, 2))


def _is_run(folder: str) -> bool:
    """Runs land among the clips when someone trains from inside their dataset's folder."""
    names = ("config.toml", "split.json")
    return any(all(Path(folder, run, name).is_file() for name in names) for run in ("", "fold-0"))


def _archive(path: Path) -> zipfile.ZipFile:
    status = path.stat()
    return _open_archive(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=4)
def _open_archive(path: Path, modified: int, size: int) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise StgraphError(f"{path} is not a whole zip archive: {error}.") from None
