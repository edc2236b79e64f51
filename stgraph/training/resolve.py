"""A recipe and the user's changes to it, merged and checked into one `Config`."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import msgspec

from stgraph.errors import StgraphError, unknown
from stgraph.plugin import Choice, default_registry
from stgraph.plugin.settings import Table, convert_settings, merge
from stgraph.training.recipe import DataFacts, Preset, RecipeRequest
from stgraph.training.settings import Config, as_table

SLOTS = ("encoder", "backbone", "classifier", "decoder", "loss")
_NO_COMPONENT = "none"


def resolve(layers: Sequence[Table], facts: DataFacts, epochs: int | None = None) -> Config:
    """Apply `layers` in turn to the recipe that they name.

    A layer with a `format` is a run's whole configuration, and stands in for the recipe. `epochs`
    sets every stage's length, except where the last layer sets one.
    """
    chosen: Table = {}
    for layer in layers:
        chosen = merge(chosen, layer)
    table = {} if "format" in chosen else _recipe(chosen, facts)
    for layer in layers:
        table = _apply(table, layer)
    if epochs is not None and isinstance(table.get("stages"), dict):
        own = layers[-1].get("stages", {})
        lengths = {
            name: {"epochs": epochs}
            for name in table["stages"]
            if not (isinstance(own.get(name), dict) and "epochs" in own[name])
        }
        table = merge(table, {"stages": lengths})
    if table.get("decoder") and not table.get("loss"):
        raise StgraphError("A decoder needs a loss: choose one with --loss.")
    if not table.get("decoder"):
        if layers[-1].get("loss"):
            raise StgraphError("A loss scores a decoder, and there is none: add --decoder.")
        table.pop("loss", None)
    return _with_defaults(convert_settings(table, Config))


def _recipe(chosen: Table, facts: DataFacts) -> Table:
    if chosen["preset"] not in get_args(Preset):
        raise unknown("preset", str(chosen["preset"]), get_args(Preset))
    request = RecipeRequest(chosen["preset"], facts, bool(chosen.get("supervised_only")))
    return as_table(default_registry().build("recipe", {"name": chosen["plugin"]}, request))


def _apply(table: Table, layer: Table) -> Table:
    table, layer = dict(table), dict(layer)
    for slot in SLOTS:
        if slot in layer:
            table[slot] = _swap(slot, table.get(slot, {}), layer.pop(slot))
    for group in ("stages", "augment"):
        if isinstance(layer.get(group), Mapping):
            table[group] = entries = dict(table.get(group, {}))
            for name, change in layer.pop(group).items():
                _change_entry(group, entries, name, change)
    return merge(table, layer)


def _change_entry(group: str, entries: Table, name: str, change: Any) -> None:
    """`false` removes a stage or an augmentation, and `true` adds one with its defaults."""
    change = {} if change is True else change
    defines = group == "augment" or (isinstance(change, Mapping) and "method" in change)
    if name not in entries and (change is False or not defines):
        raise unknown("entry of " + group, name, entries)
    if change is False:
        del entries[name]
    elif not isinstance(change, Mapping):
        raise StgraphError(f"Bad setting {group}.{name}: expected a table, or false to remove it.")
    else:
        old, change = dict(entries.get(name, {})), dict(change)
        if group == "stages" and "method" in change:
            old["method"] = _swap("stage", old.get("method", {}), change.pop("method"))
        entries[name] = merge(old, change)


def _swap(kind: str, old: Choice, change: Any) -> Choice:
    """Another component keeps those of the old one's settings that it also takes."""
    change = {"name": change} if isinstance(change, str) else change
    if not isinstance(change, Mapping):
        raise StgraphError(f"Bad setting {kind}: expected a name or a table.")
    name = change.get("name", old.get("name"))
    if name == _NO_COMPONENT:
        return {}
    if name == old.get("name"):
        return merge(old, change)
    component, kept = default_registry().get(kind, str(name)), {}
    for field in msgspec.structs.fields(component.settings):
        with contextlib.suppress(KeyError, msgspec.ValidationError):
            msgspec.convert(old[field.name], field.type)
            kept[field.name] = old[field.name]
    return merge(kept, change)


def _with_defaults(config: Config) -> Config:
    """Check each component's settings, and spell out the ones that were left to default."""
    registry, replace = default_registry(), msgspec.structs.replace
    slots = {
        slot: registry.resolve(slot, getattr(config, slot))
        for slot in (*SLOTS, "dataset")
        if getattr(config, slot) or slot not in ("decoder", "loss", "dataset")
    }
    stages = {
        name: replace(
            stage, method=registry.resolve("stage", stage.method, f"stages.{name}.method")
        )
        for name, stage in config.stages.items()
    }
    augment = {
        name: registry.get("augmentation", name).resolve(values, f"augment.{name}")
        for name, values in config.augment.items()
    }
    spec = config.input
    if spec.profile:
        spec = replace(spec, profile=registry.resolve("profile", spec.profile, "input.profile"))
    return replace(config, **slots, stages=stages, augment=augment, input=spec)
