"""Looking up a layout: built in, registered by a plugin, or in a user's file."""

import os
from functools import cache
from pathlib import Path
from typing import TypeAlias

from stgraph.errors import unknown
from stgraph.plugin import default_registry
from stgraph.skeleton.layout import Layout

LayoutLike: TypeAlias = Layout | str | os.PathLike[str]

_FOLDER = Path(__file__).parent / "layouts"
BUILT_IN = tuple(sorted(file.stem for file in _FOLDER.glob("*.toml")))


def get_layout(layout: LayoutLike) -> Layout:
    """The layout of that name, or in that TOML file."""
    if isinstance(layout, Layout):
        return layout
    name = os.fspath(layout)
    if name in BUILT_IN:
        return _built_in(name)
    if name.lower().endswith(".toml") or Path(name).is_file():
        return Layout.from_file(Path(name))
    if name not in layout_names():
        raise unknown("layout", name, layout_names(), "A layout may also be a TOML file.")
    registered: Layout = default_registry().build("layout", {"name": name})
    return registered


def layout_names() -> list[str]:
    return [*BUILT_IN, *(found.name for found in default_registry().components("layout"))]


def layouts_with(joints: int) -> list[Layout]:
    """Every known layout with that many joints."""
    return [layout for layout in map(get_layout, layout_names()) if layout.num_joints == joints]


@cache
def _built_in(name: str) -> Layout:
    return Layout.from_file(_FOLDER / f"{name}.toml")
