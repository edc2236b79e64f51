"""Reading a clip with whichever registered reader takes it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np

from stgraph.data.files import File, PathLike, children, walk
from stgraph.data.reader import Reader, ReadOptions
from stgraph.data.settings import DataSettings
from stgraph.errors import StgraphError
from stgraph.limits import MAX_COORDINATE, check_limit
from stgraph.plugin import Registry, default_registry
from stgraph.plugin.settings import convert_settings
from stgraph.skeleton import Clip, LayoutLike, Up, convert_layout

_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Recording:
    """One clip on disk: a file, or the per-frame files that one `reader` joins."""

    name: str
    files: tuple[File, ...]
    reader: str | None = None

    def read(self, options: ReadOptions) -> tuple[Clip, str]:
        """The clip, and the name of its format."""
        if self.reader is not None:
            name, clip = self.reader, _readers()[self.reader].read_frames(self.files, options)
        else:
            name = _format_of(self.files[0])
            clip = _readers()[name].read(self.files[0], options)
        return apply_options(clip, options), name

    def read_all(self, options: ReadOptions) -> Iterator[tuple[str, Clip, str]]:
        """The name, the clip and the format of each clip in it."""
        if self.reader is not None:
            yield self.name, *self.read(options)
            return
        name = _format_of(self.files[0])
        for inner, clip in _readers()[name].read_all(self.files[0], options):
            yield self.name + (f":{inner}" if inner else ""), apply_options(clip, options), name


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


def apply_options(clip: Clip, options: ReadOptions) -> Clip:
    """What holds for a clip of any format: the user's layout, rate and up axis, and the limits."""
    lowest, highest = clip.keypoints.min(initial=0), clip.keypoints.max(initial=0)
    if not -MAX_COORDINATE <= lowest <= highest <= MAX_COORDINATE:
        largest = np.abs(clip.keypoints[clip.valid]).max(initial=0)  # Missing joints hold anything.
        check_limit("a coordinate", largest, MAX_COORDINATE)
        confidence = None if clip.confidence is None else np.where(clip.valid, clip.confidence, 0)
        keypoints = np.where(clip.valid[..., None], clip.keypoints, 0)
        clip = replace(clip, keypoints=keypoints, confidence=confidence)
    if options.layout is not None:
        clip = convert_layout(clip, options.layout)
    if (clip.fps is None and options.fps) or options.up:
        clip = replace(clip, fps=clip.fps or options.fps, up=options.up or clip.up)
    return clip


def recordings_at(path: Path) -> list[Recording]:
    """The clips that `path` names: a file, those directly in a folder, or `folder/clip-name`."""
    if path.is_file():
        return [Recording(str(path), (File(path),))]
    folder = path if path.is_dir() else path.parent
    files = (
        [File(child) for child in children(folder) if child.is_file()] if folder.is_dir() else []
    )
    found = group_recordings(filter(has_reader, files))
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
        path.is_dir() and any(map(Path.is_dir, children(path)))
    )
    found = group_recordings(filter(has_reader, walk(path))) if nested and path.exists() else []
    folders = Counter(Path(recording.name).parent for recording in found)
    # A folder that holds nothing but one clip's frames gives the clip its name.
    return [
        replace(one, name=str(holder))
        if one.reader
        and folders[holder := Path(one.name).parent] == 1
        and holder == Path(str(one.files[0])).parent
        else one
        for one in found
    ] or recordings_at(path)


def has_reader(file: File) -> bool:
    return any(file.suffix in reader.suffixes for reader in _readers().values())


def group_recordings(files: Iterable[File]) -> list[Recording]:
    """Each file as a recording, except that per-frame files are joined by their clip's name."""
    readers, files = _readers(), list(files)
    clips: dict[File, tuple[str, str | None]] = {}
    for file in files:
        for name, reader in readers.items():
            if file.suffix in reader.suffixes and (frame := reader.frame_of(file)):
                clips[file] = (str(Path(str(file)).parent / frame[0]), name)
                break
    # A frame that is empty or damaged does not show its format, but is named like its neighbours.
    by_pattern = {_without_number(file): key for file, key in clips.items()}
    groups: dict[tuple[str, str | None], list[File]] = {}
    for file in files:
        key = clips.get(file) or (by_pattern and by_pattern.get(_without_number(file)))
        groups.setdefault(key or (str(file), None), []).append(file)
    return [Recording(name, tuple(group), reader) for (name, reader), group in groups.items()]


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
