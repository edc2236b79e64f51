"""A run's folder: its files, and the rules that keep an earlier run safe."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from stgraph.atomic import PARTIAL_SUFFIX, write_atomically
from stgraph.errors import StgraphError, check_format
from stgraph.nn.weights import WEIGHTS_FILE
from stgraph.training.settings import RUN_FORMAT, Config, as_table, read_table

_LOCK = ".lock"
# The data's content is compared, so its place may change.
_MAY_CHANGE = ("runtime.", "data.root")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.toml"
        self.split = path / "split.json"
        self.metrics = path / "metrics.jsonl"
        self.checkpoint = path / "checkpoint.pt"
        self.weights = path / WEIGHTS_FILE
        self.report = path / "report.html"
        self.result = path / "result.json"

    @classmethod
    def default(cls, name: str, resume: bool) -> "RunFolder":
        """`runs/NAME`, `runs/NAME-2`, ...: the first that is free or, to resume, the last used."""
        latest = None
        for number in itertools.count(1):
            folder = cls(Path("runs", name if number == 1 else f"{name}-{number}"))
            if not folder.path.exists():
                break
            latest = folder
        return latest if resume and latest else folder

    def check_usable(self, resume: bool) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise StgraphError(f"{self.path} is a file. Choose another --out.")
        if self.config.exists():
            if not resume:
                raise StgraphError(
                    f"{self.path} already holds a run. "
                    "Add --resume to continue it, or choose another --out."
                )
        elif any(p.name != _LOCK and p.suffix != PARTIAL_SUFFIX for p in self.path.glob("*")):
            raise StgraphError(f"{self.path} is not empty, and holds no run. Choose another --out.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / _LOCK).acquire(timeout=0)
        except Timeout:
            raise StgraphError(f"Another process is running in {self.path}.") from None
        except OSError as error:
            raise StgraphError(f"Could not write to {self.path}: {error.strerror}.") from None
        with lock:
            yield

    def begin(self, config: Config, split: dict[str, Any], resume: bool) -> None:
        """Record the settings and the clips or, if they are there, refuse any that differ."""
        self.check_usable(resume)
        if self.split.exists() and read_json(self.split)["data"] != split["data"]:
            raise StgraphError(
                f"Cannot resume {self.path}: the data changed since it began. "
                "Restore the data, or start a new run with another --out."
            )
        if not self.config.exists():
            write_atomically(self.config, msgspec.toml.encode(as_table(config)))
        elif changes := _changes(read_table(self.config), as_table(config)):
            raise StgraphError(
                f"Cannot resume {self.path} with changed settings: {'; '.join(changes)}. "
                "Repeat the first command, or start a new run with another --out."
            )
        if not self.split.exists():
            write_json(self.split, split)

    def write_metrics(self, history: list[dict[str, Any]]) -> None:
        write_atomically(self.metrics, msgspec.json.Encoder().encode_lines(history))


def write_json(path: Path, content: dict[str, Any]) -> None:
    encoded = msgspec.json.encode({"format": RUN_FORMAT, **content})
    write_atomically(path, msgspec.json.format(encoded) + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise StgraphError(f"{path} is damaged: {error}") from None
    check_format(path, content.get("format"), RUN_FORMAT)
    return content


def _changes(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> list[str]:
    changes = []
    for name in {**old, **new}:
        before, after, key = old.get(name), new.get(name), prefix + name
        if isinstance(before, dict) and isinstance(after, dict):
            changes += _changes(before, after, f"{key}.")
            if key in ("stages", "augment") and before == after and list(before) != list(after):
                changes.append(f"the order of {key} differs")
        elif before != after and not key.startswith(_MAY_CHANGE):
            changes.append(f"{key} was {before!r} and is now {after!r}")
    return changes
