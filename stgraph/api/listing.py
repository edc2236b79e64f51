"""What is installed."""

import json
from typing import Any

import msgspec
import torch_geometric.typing

from stgraph.plugin import KINDS, Component, default_registry
from stgraph.skeleton import BUILT_IN, get_layout


def list_plugins() -> dict[str, Any]:
    registry = default_registry()
    kinds = {
        plural: [_entry(component) for component in registry.components(kind)]
        for kind, plural in KINDS.items()
    }
    kinds["layouts"][:0] = [
        {
            "name": name,
            "owner": "stgraph",
            "summary": f"{get_layout(name).num_joints} joints.",
            "settings": {},
        }
        for name in BUILT_IN
    ]
    return {
        "plugins": registry.owners,
        **kinds,
        "problems": registry.problems,
        "torch_scatter": bool(torch_geometric.typing.WITH_TORCH_SCATTER),
    }


def describe_plugins(listing: dict[str, Any]) -> list[str]:
    lines = []
    for plural in filter(listing.get, KINDS.values()):
        lines.append(plural.capitalize())
        for entry in listing[plural]:
            lines.append(f"  {entry['name']:<17} {entry['summary']}  [{entry['owner']}]")
            if settings := [
                f"{key}={json.dumps(value)}" for key, value in entry["settings"].items()
            ]:
                lines.append(f"{'':20}{', '.join(settings)}")
    lines.append(f"torch-scatter: {'in use' if listing['torch_scatter'] else 'not installed'}")
    return lines + [f"Problem: {problem}" for problem in listing["problems"]]


def _entry(component: Component) -> dict[str, Any]:
    entry = {"name": component.name, "owner": component.owner, "summary": component.summary}
    try:
        fields = msgspec.structs.fields(component.settings)
        defaults = {f.name: f.default for f in fields if f.default is not msgspec.NODEFAULT}
        return {**entry, "settings": msgspec.to_builtins(defaults)}
    except (NameError, TypeError, ValueError) as error:
        return {**entry, "summary": f"Its settings are not usable: {error}", "settings": {}}
