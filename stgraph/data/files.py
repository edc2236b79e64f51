"""Files on disk or inside a zip archive, and finding them."""

import hashlib
import marshal
import os
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import IO, TypeAlias

from stgraph.errors import StgraphError
from stgraph.limits import MAX_FILE_BYTES, check_limit

PathLike: TypeAlias = str | os.PathLike[str]

_CLUTTER = {"__MACOSX", "Thumbs.db", "desktop.ini", "__pycache__"}


@dataclass(frozen=True)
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
        return self.name[len(self.stem) :].lower()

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


def is_clutter(name: str) -> bool:
    """Hidden files, and what operating systems and spreadsheets leave in folders."""
    return name.startswith((".", "~$")) or name in _CLUTTER


def children(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not is_clutter(path.name))


def scan(
    folder: str, ordered: bool = True, _above: frozenset[int] = frozenset()
) -> Iterator[os.DirEntry[str]]:
    """Every file below `folder`. Links are followed, but not in circles."""
    if (inode := Path(folder).stat().st_ino) in _above or _is_run(folder):
        return
    with os.scandir(folder) as listing:
        for entry in sorted(listing, key=attrgetter("name")) if ordered else listing:
            if is_clutter(entry.name):
                continue
            if entry.is_dir():
                yield from scan(entry.path, ordered, _above | {inode})
            else:
                yield entry


def walk(root: Path, ordered: bool = True) -> Iterator[File]:
    """Every file at or below `root`, with each zip archive's members in place of the archive."""
    for path in (
        (Path(entry.path) for entry in scan(str(root), ordered)) if root.is_dir() else [root]
    ):
        if not path.name.lower().endswith(".zip"):
            yield File(path)
            continue
        for member in sorted(_archive(path).namelist()):
            if not member.endswith("/") and not any(map(is_clutter, member.split("/"))):
                yield File(path, member)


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
    finally:
        if isinstance(place, int):
            os.close(place)
    return hashlib.sha256(marshal.dumps(found, 2)).digest()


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
