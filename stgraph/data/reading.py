"""Reading a clip with whichever registered reader takes it."""

import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal, cast

from stgraph.data.files import File, NumberedFiles, PathLike, entries, walk
from stgraph.data.long_clip import LongClip
from stgraph.data.reader import NotInPieces, Reader, ReadOptions, apply_options
from stgraph.data.settings import DataSettings
from stgraph.errors import StgraphError
from stgraph.plugin import Registry, default_registry
from stgraph.plugin.settings import convert_settings
from stgraph.skeleton import Clip, LayoutLike, Up

_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Recording:
    """One clip on disk: a file, or the per-frame files that one `reader` joins."""

    name: str
    files: Collection[File]
    reader: str | None = None

    @property
    def first(self) -> File:
        return next(iter(self.files))

    def read(self, options: ReadOptions) -> tuple[Clip, str]:
        """The clip, and the name of its format."""
        if (name := self.reader) is not None:
            clip = _readers()[name].read_frames(tuple(self.files), options)
        else:
            clip = _readers()[name := _format_of(self.first)].read(self.first, options)
        return apply_options(clip, options), name

    def read_all(self, options: ReadOptions) -> Iterator[tuple[str, Clip, str]]:
        """The name, the clip and the format of each clip in it."""
        if self.reader is not None:
            yield self.name, *self.read(options)
            return
        name = _format_of(self.first)
        for inner, clip in _readers()[name].read_all(self.first, options):
            yield self.name + (f":{inner}" if inner else ""), apply_options(clip, options), name

    def read_long(self, options: ReadOptions) -> Iterator[tuple[str, Clip | LongClip, str]]:
        """As `read_all`, but on disk if the reader gives pieces. It lasts until the next."""
        reader = _readers()[name := self.reader or _format_of(self.first)]
        with tempfile.TemporaryFile() as scratch, suppress(NotInPieces):
            if self.reader is None:
                pieces = reader.read_pieces(self.first, options)
            else:
                pieces = reader.read_frame_pieces(self.files, options)
            yield self.name, LongClip(pieces, options, scratch), name
            return
        yield from self.read_all(options)


def read(
    path: PathLike,
    layout: LayoutLike | None = None,
    *,
    fps: float | None = None,
    up: Up | None = None,
    third: Literal["depth", "confidence"] | None = None,
) -> Clip:
    """Read one clip from a file, or from a folder of per-frame files.

    `layout` names the joints of a file that does not; a file that does is converted to it. `fps`
    is for files that record no rate, and `third` says what an array's third channel holds.
    """
    settings = convert_settings({"fps": fps, "up": up, "third": third}, DataSettings)
    return read_one(Path(path), settings.read_options(layout))


def read_one(path: Path, options: ReadOptions) -> Clip:
    found = recordings_at(path)
    if len(found) != 1:
        names = ", ".join(Path(recording.name).name for recording in found[:5])
        raise StgraphError(
            f"{path} holds {len(found)} clips ({names}), not one. Name one, as in {found[0].name}."
        )
    with naming(found[0].name):
        return found[0].read(options)[0]


def recordings_at(path: Path) -> list[Recording]:
    """The clips that `path` names: a file, those directly in a folder, or `folder/clip-name`."""
    if path.is_file():
        return [Recording(str(path), (File(path),))]
    folder = path if path.is_dir() else path.parent
    inside = entries(folder) if folder.is_dir() else ()
    found = _in_order(File(folder / entry.name) for entry in inside if entry.is_file())
    if not path.is_dir():
        found = [recording for recording in found if recording.name == str(path)]
    elif len(found) == 1 and found[0].reader is not None:
        found = [replace(found[0], name=str(path))]
    if not found:
        cause = "the folder holds no keypoint file" if path.is_dir() else "no such file or folder"
        raise StgraphError(f"{path}: {cause}")
    return found


def recordings_below(path: Path) -> list[Recording]:
    """As `recordings_at`, and the clips in a folder's subfolders and archives too."""
    nested = path.suffix.lower() == ".zip" or (
        path.is_dir() and any(entry.is_dir() for entry in entries(path))
    )
    found = _in_order(walk(path, ordered=False)) if nested and path.exists() else []
    folders = Counter(Path(recording.name).parent for recording in found)
    # A folder that holds nothing but one clip's frames gives the clip its name.
    return [
        replace(one, name=str(holder))
        if one.reader
        and folders[holder := Path(one.name).parent] == 1
        and holder == Path(str(one.first)).parent
        else one
        for one in found
    ] or recordings_at(path)


def _in_order(files: Iterable[File]) -> list[Recording]:
    """Sorting the recordings, not the files, spares a list of every frame's name."""
    found = group_recordings(filter(has_reader, files))
    return sorted(found, key=lambda recording: Path(str(recording.first)))


def has_reader(file: File) -> bool:
    suffix = file.suffix
    return any(suffix in reader.suffixes for reader in _readers().values())


def group_recordings(files: Iterable[File]) -> list[Recording]:
    """Each file as a recording, except that per-frame files are joined by their clip's name."""
    readers = _readers()
    groups: dict[tuple[str, str | None], Collection[File]] = {}
    by_pattern: dict[str, NumberedFiles] = {}
    for file in files:
        for name, reader in readers.items():
            if file.suffix in reader.suffixes and (frame := reader.frame_of(file)):
                key = str(Path(str(file)).parent / frame[0]), name
                frames = cast(NumberedFiles, groups.setdefault(key, NumberedFiles()))
                frames.add(file)
                by_pattern[_without_number(file)] = frames
                break
        else:
            groups[str(file), None] = (file,)
    # A frame that is empty or damaged does not show its format, but is named like its neighbours.
    for alone in [key for key in groups if key[1] is None] if by_pattern else ():
        (file,) = groups[alone]
        if neighbours := by_pattern.get(_without_number(file)):
            neighbours.add(file)
            del groups[alone]
    return [Recording(name, group, reader) for (name, reader), group in groups.items()]


def _without_number(file: File) -> str:
    return re.sub(r"\d+(?=[^\d/\\]*$)", "#", str(file))


def cause_of(error: Exception) -> str:
    """One line that says why a file could not be read."""
    if isinstance(error, StgraphError):
        return str(error)
    if isinstance(error, UnicodeDecodeError):
        return f"it is not UTF-8 text (byte {error.start}): save it as UTF-8"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"it is malformed ({type(error).__name__}: {str(error).partition(chr(10))[0][:200]})"


@contextmanager
def naming(file: object) -> Iterator[None]:
    """Turn whatever goes wrong while reading `file` into one line that names it."""
    try:
        yield
    except Exception as error:
        raise StgraphError(f"{file}: {cause_of(error)}") from error


def _format_of(file: File) -> str:
    readers = {name: r for name, r in _readers().items() if file.suffix in r.suffixes}
    if not readers:
        known = sorted({suffix for reader in _readers().values() for suffix in reader.suffixes})
        raise StgraphError(f"no reader takes this kind of file; they take {', '.join(known)}")
    if len(readers) == 1 and type(next(iter(readers.values()))).claims is Reader.claims:
        return next(iter(readers))
    with file.open() as stream:
        head = stream.read(_HEAD_BYTES)
    if not head.strip():
        raise StgraphError("the file is empty")
    for name, reader in readers.items():
        if reader.claims(head):
            return name
    file.read_text()
    raise StgraphError(
        f"it is cut short, or holds no keypoints in a known format (tried {', '.join(readers)})"
    )


def _readers() -> dict[str, Reader]:
    return _build_readers(default_registry(), tuple(default_registry().owners))


@lru_cache(maxsize=1)
def _build_readers(registry: Registry, owners: tuple[str, ...]) -> dict[str, Reader]:
    """Readers that look at a file's head come before those that take any with their suffix."""
    readers = {component.name: component.build() for component in registry.components("reader")}
    return dict(sorted(readers.items(), key=lambda item: type(item[1]).claims is Reader.claims))
