"""A registered component: a named factory and its settings."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import msgspec

from stgraph.plugin.settings import convert_settings, settings_type

# A component's name beside its settings, as in {"name": "ohkm", "k": 8}.
Choice: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Component:
    kind: str
    name: str
    owner: str
    factory: Callable[..., Any]

    @cached_property
    def settings(self) -> type[msgspec.Struct]:
        return settings_type(self.factory)

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.factory) or "").partition("\n")[0]

    def resolve(self, values: Mapping[str, Any], path: str | None = None) -> dict[str, Any]:
        """Check `values` and fill in the defaults, as plain data."""
        checked = convert_settings(values, self.settings, path or self.kind)
        resolved: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(checked))
        return resolved

    def build(self, *context: object, **values: Any) -> Any:
        checked = convert_settings(values, self.settings, self.kind)
        return self.factory(*context, **msgspec.structs.asdict(checked))
