"""Typed settings: checking a table of values against a struct or a factory's signature."""

import inspect
import os
import sys
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

import msgspec

from stgraph.errors import StgraphError, unknown

Count = Annotated[int, msgspec.Meta(ge=1)]
Whole = Annotated[int, msgspec.Meta(ge=0)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=sys.float_info.max)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=sys.float_info.max)]

Table = dict[str, Any]
Settings = TypeVar("Settings", bound=msgspec.Struct)


def nested(dotted: Mapping[str, Any]) -> Table:
    """{"a.b": 1} as {"a": {"b": 1}}."""
    table: Table = {}
    for key, value in dotted.items():
        for name in reversed(key.split(".")):
            value = {name.strip(): value}
        table = merge(table, value)
    return table


def merge(base: Mapping[str, Any], change: Mapping[str, Any]) -> Table:
    """Tables are merged key by key. Beside a table, a word stands for its `name`."""
    merged = dict(base)
    for name, value in change.items():
        old = merged.get(name)
        if isinstance(value, Mapping) and isinstance(old, Mapping | str):
            value = merge({"name": old} if isinstance(old, str) else old, value)
        elif isinstance(value, str) and isinstance(old, Mapping):
            value = {**old, "name": value}
        merged[name] = value
    return merged


def given_settings(dotted: Mapping[str, Any]) -> Table:
    """A function's arguments as nested settings: paths as text, and None as not given."""
    return nested(
        {
            key: os.fspath(value) if isinstance(value, os.PathLike) else value
            for key, value in dotted.items()
            if value is not None
        }
    )


def settings_type(factory: Callable[..., object]) -> type[msgspec.Struct]:
    """A struct with one field for each keyword-only parameter of `factory`."""
    function = factory.__init__ if inspect.isclass(factory) else factory
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    fields: list[Any] = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is not parameter.KEYWORD_ONLY:
            continue
        annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
        # Resolved one by one: the context's type may be imported only for type checkers.
        holder = type("Holder", (), {"__annotations__": {"value": annotation}})
        hint = get_type_hints(holder, namespace, namespace, include_extras=True)["value"]
        default = msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default
        fields.append((parameter.name, hint, default))
    return msgspec.defstruct("Settings", fields, kw_only=True)


def convert_settings(values: Mapping[str, Any], struct: type[Settings], path: str = "") -> Settings:
    """Check `values`, which stand at the dotted `path` of a configuration."""
    _check_names(values, struct, path)
    try:
        return msgspec.convert(values, struct)
    except msgspec.ValidationError as error:
        cause, _, field = str(error).partition(" - at `$")
        name = (path + field.rstrip("`")).strip(".")
        raise StgraphError(f"Bad setting {name}: {cause}." if name else f"{cause}.") from None


def _check_names(values: object, hint: Any, path: str) -> None:
    if not isinstance(values, Mapping):
        return
    prefix = f"{path}." if path else ""
    if inspect.isclass(hint) and issubclass(hint, msgspec.Struct):
        fields = {field.name: field.type for field in msgspec.structs.fields(hint)}
        for name, value in values.items():
            if name not in fields:
                raise unknown("setting", prefix + name, (prefix + known for known in fields))
            _check_names(value, fields[name], prefix + name)
    elif get_origin(hint) is dict:
        for name, value in values.items():
            if inspect.isclass(entry := get_args(hint)[1]) and issubclass(entry, msgspec.Struct):
                convert_settings(value, entry, prefix + name)  # msgspec's path omits the key.
