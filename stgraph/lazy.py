"""Exports that are imported on first use, so that light commands never load torch."""

from collections.abc import Callable
from importlib import import_module


def lazy_exports(
    package: str, names_by_module: dict[str, list[str]]
) -> tuple[Callable[[str], object], list[str]]:
    """Return the `__getattr__` and `__all__` of `package`."""
    homes = {name: module for module, names in names_by_module.items() for name in names}

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find, sorted(homes)
