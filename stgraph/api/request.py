"""The arguments of `run`, as layers of settings over a recipe."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stgraph.api.datasets import choose_dataset
from stgraph.errors import StgraphError
from stgraph.plugin import default_registry
from stgraph.plugin.settings import Table, given_settings, merge
from stgraph.training.devices import choose_device
from stgraph.training.settings import read_table

_PATHS = ("init", "data.root", "data.layout")


def settings_layers(file: Path | None, given: Mapping[str, Any]) -> list[Table]:
    """The file's settings, then the `given` dotted ones, with names and paths made definite."""
    from_file = _definite(read_table(file), file.parent) if file else {}
    asked = _definite(given_settings(given))
    if "format" in from_file:
        for key in ("plugin", "preset"):
            if asked.get(key, from_file.get(key)) != from_file.get(key):
                raise StgraphError(
                    f"{file} holds a whole run of {key} {from_file.get(key)!r}, "
                    f"so --{key} {asked[key]} would change nothing. Leave one of them out."
                )
        if from_file.get("labels") == 1 and asked.get("labels", 1) != 1:
            raise StgraphError(
                f"{file} holds a whole run with every label, and its stages would not use "
                "unlabelled clips. Give --plugin and --dataset in place of --config."
            )
    before, now = (_table(layer, "dataset").get("name") for layer in (from_file, asked))
    if before and now and before != now:  # What described the file's dataset no longer holds.
        del from_file["dataset"]
        for key in ("root", "protocol"):
            _table(from_file, "data").pop(key, None)
    chosen = merge(from_file, asked)
    for key in ("plugin", "dataset"):
        if not chosen.get(key):
            raise StgraphError(f"Choose a {key} with --{key}. `stgraph plugins` lists them.")
    if "preset" not in chosen:
        device = choose_device(str(_table(chosen, "runtime").get("device", "auto")))
        asked["preset"] = "standard" if device.type == "cuda" else "quick"
    if files := [str(path) for path in default_registry().files]:
        asked["plugin_files"] = files
    return [from_file, asked]


def _definite(table: Table, base: Path = Path()) -> Table:
    """Load plugin files, find the dataset at a path, and make paths absolute."""
    registry = default_registry()
    for file in table.get("plugin_files", ()):
        registry.add_file(base / file)
    if str(table.get("plugin")).endswith(".py"):
        owner = registry.add_file(base / table["plugin"])
        names = [recipe.name for recipe in registry.components("recipe") if recipe.owner == owner]
        if len(names) != 1:
            raise StgraphError(
                f"{table['plugin']} registers {len(names)} recipes, not one. "
                "Load it with --plugin-file, and name a recipe with --plugin."
            )
        table["plugin"] = names[0]
    for dotted in _PATHS:
        *outer, key = dotted.split(".")
        holder = _table(table, outer[0]) if outer else table
        if isinstance(value := holder.get(key), str | os.PathLike):
            path = base / Path(value).expanduser()
            is_name = key == "layout" and not path.is_file()
            holder[key] = os.fspath(value) if is_name else str(path.resolve())
    if isinstance(table.get("dataset"), str):
        table["dataset"] = {"name": table["dataset"]}
    if isinstance(name := _table(table, "dataset").get("name"), str | os.PathLike):
        beside = base / name
        is_path = beside.exists() and name not in {d.name for d in registry.components("dataset")}
        table["dataset"]["name"], root = choose_dataset(os.fspath(beside if is_path else name))
        if root is not None:
            table["data"] = {**_table(table, "data"), "root": root}
    return table


def _table(table: Table, name: str) -> Table:
    inner = table.get(name, {})
    if not isinstance(inner, dict):
        raise StgraphError(f"Bad setting {name}: expected a table.")
    return inner
