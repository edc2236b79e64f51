"""The `[data]` table of a run's settings."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from stgraph.data.reader import ReadOptions
from stgraph.plugin.settings import Positive, Table, Whole, convert_settings, given_settings
from stgraph.skeleton import LayoutLike, get_layout


class DataSettings(Struct, frozen=True):
    """Where the clips are, how they are read, and how they are split."""

    root: str | None = None
    protocol: str | None = None
    layout: str | None = None
    fps: Positive | None = None
    up: Literal["y", "-y", "z"] | None = None
    third: Literal["depth", "confidence"] | None = None
    skip_bad_files: bool = False
    folds: Annotated[int, Meta(ge=2, le=1000)] = 5
    fold: Whole = 0
    resplit: bool = False  # Deal all labelled clips to folds, even if the dataset came split.
    validation: Annotated[float, Meta(ge=0, le=0.5)] = 0.0

    def __post_init__(self) -> None:
        if self.fold >= self.folds:
            raise ValueError(f"fold must be from 0 to {self.folds - 1}")

    def read_options(self, layout: LayoutLike | None = None) -> ReadOptions:
        layout = layout or self.layout
        return ReadOptions(get_layout(layout) if layout else None, self.fps, self.up, self.third)


def split_settings(dotted: Mapping[str, Any] | None, **data: object) -> tuple[DataSettings, Table]:
    """The `data` settings, from arguments and from `dotted` ones, and the rest of those."""
    rest = given_settings(
        {f"data.{key}": value for key, value in data.items()} | {**(dotted or {})}
    )
    return convert_settings(rest.pop("data", {}), DataSettings, "data"), rest
