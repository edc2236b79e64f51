"""The contract of a dataset."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec
import platformdirs

from stgraph.data.reader import ReadOptions
from stgraph.errors import StgraphError, unknown
from stgraph.skeleton import Clip

# "any" leaves it to stgraph to put a labelled clip in the training or the test split.
Split: TypeAlias = Literal["train", "validation", "test", "unlabelled", "any"]


@dataclass(frozen=True)
class Example:
    """A clip of a dataset. Clips that share a `group` or a `recording` are never split apart."""

    name: str
    clip: Clip
    label: str | None
    split: Split
    group: str | None = None
    recording: str | None = None
    format: str | None = None


class LeftOut(msgspec.Struct, frozen=True):
    """A clip or file that is not used, and why."""

    name: str
    split: Split
    reason: str
    unreadable: bool = False


@dataclass(frozen=True)
class Source:
    """Something to read, such as a file. `load` may run in another process, unless `local`."""

    name: str
    split: Split
    load: Callable[[ReadOptions], Iterable[Example | LeftOut]]
    local: bool = False  # For one that holds too many clips to be in memory together.


@dataclass(frozen=True)
class DatasetRequest:
    name: str
    root: Path | None = None
    protocol: str | None = None
    download: bool = False

    def locate(self) -> Path:
        """`--root`, else `$STGRAPH_DATA/<name>`, else that name in the user's data folder."""
        if self.root is not None:
            return self.root
        base = os.environ.get("STGRAPH_DATA") or platformdirs.user_data_dir("stgraph")
        return Path(base).expanduser() / self.name

    def choose_protocol(self, protocols: Sequence[str]) -> str:
        """The protocol that was asked for, or else the first."""
        if self.protocol is not None and self.protocol not in protocols:
            raise unknown(f"protocol of {self.name}", self.protocol, protocols)
        return self.protocol or protocols[0]

    def missing(self, expected: str, origin: str) -> StgraphError:
        return StgraphError(
            f"The {self.name} dataset is not in {self.locate()}.\n"
            f"Get it from {origin}\n"
            f"Put {expected} in that folder, or name another with --root or $STGRAPH_DATA."
        )


class Dataset(ABC):
    """Where a collection's clips are, and their labels and splits.

    Building one must be cheap: `sources` is called only when the store has to be made. If it
    gives thousands, they are not kept, and it is called again.
    """

    protocol = "default"  # `sources` may settle it, if the files must be read to know.
    synthetic = False

    @classmethod
    def claims(cls, path: Path) -> int:
        """How sure it is that `--dataset PATH` is its format: 0 for not at all. The surest wins."""
        return 0

    @abstractmethod
    def watched(self) -> list[Path]:
        """Files and folders. The store is rebuilt when anything in them changes."""

    @abstractmethod
    def sources(self) -> Iterable[Source | LeftOut]: ...

    def classes(self) -> list[str] | None:
        """Class names in order, or None for the labels that occur, sorted."""
        return None

    def remarks(self, clips: Mapping[str, int]) -> list[str]:
        """What the user should know, given how many clips each split came to."""
        return []
