"""Files on disk or inside a zip archive, and finding them."""

import os
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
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
        return (self.path if self.member is None else PurePosixPath(self.member)).parent.name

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

    def __str__(self) -> str:
        return str(self.path) if self.member is None else f"{self.path}/{self.member}"


def is_clutter(name: str) -> bool:
    """Hidden files, and what operating systems and spreadsheets leave in folders."""
    return name.startswith((".", "~$")) or name in _CLUTTER


def children(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not is_clutter(path.name))


def scan(folder: str, _above: frozenset[int] = frozenset()) -> Iterator[os.DirEntry[str]]:
    """Every file below `folder`, in a fixed order. Links are followed, but not in circles."""
    if (inode := Path(folder).stat().st_ino) in _above:
        return
    with os.scandir(folder) as listing:
        entries = {entry.name: entry for entry in listing if not is_clutter(entry.name)}
    for name in sorted(entries):
        if entries[name].is_dir():
            yield from scan(entries[name].path, _above | {inode})
        else:
            yield entries[name]


def walk(root: Path) -> Iterator[File]:
    """Every file at or below `root`, with each zip archive's members in place of the archive."""
    for path in (Path(entry.path) for entry in scan(str(root))) if root.is_dir() else [root]:
        if path.suffix.lower() != ".zip":
            yield File(path)
            continue
        for member in sorted(_archive(path).namelist()):
            if not member.endswith("/") and not any(map(is_clutter, member.split("/"))):
                yield File(path, member)


def _archive(path: Path) -> zipfile.ZipFile:
    status = path.stat()
    return _open_archive(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=4)
def _open_archive(path: Path, modified: int, size: int) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise StgraphError(f"{path} is not a whole zip archive: {error}.") from None
