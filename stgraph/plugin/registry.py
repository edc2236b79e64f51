"""Finding plugins, and looking up what they register."""

import hashlib
import importlib.util
import logging
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pluggy

from stgraph.errors import StgraphError, unknown
from stgraph.plugin import hookspecs
from stgraph.plugin.component import Choice, Component
from stgraph.plugin.hookspecs import KINDS

log = logging.getLogger(__name__)

FILES_VARIABLE = "STGRAPH_PLUGINS"


class Registry:
    """Plugins and their components. A kind's hooks run when that kind is first asked for."""

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("stgraph")
        self._manager.add_hookspecs(hookspecs)
        self._components: dict[str, dict[str, list[Component]]] = {}
        self.files: list[Path] = []
        self.problems: list[str] = []

    @classmethod
    def discover(cls) -> "Registry":
        """Load the `stgraph` entry points, and the files that `$STGRAPH_PLUGINS` lists."""
        registry = cls()
        for entry in sorted(entry_points(group="stgraph"), key=lambda entry: entry.name):
            owner = f"{entry.name} ({entry.dist.name if entry.dist else entry.value})"
            registry._try(owner, partial(registry._add_loaded, entry.load, owner))
        for file in filter(None, os.environ.get(FILES_VARIABLE, "").split(os.pathsep)):
            registry._try(file, partial(registry.add_file, Path(file)))
        return registry

    def add(self, plugin: object, owner: str) -> None:
        """Add a module, or any object, whose `@hookimpl` functions register components."""
        try:
            self._manager.register(plugin, name=owner)
            self._manager.check_pending()
        except pluggy.PluginValidationError:
            self._manager.unregister(plugin)
            raise
        self._components.clear()

    def has(self, plugin: object) -> bool:
        return self._manager.is_registered(plugin)

    def remove(self, plugin: object) -> None:
        self._manager.unregister(plugin)
        self._components.clear()

    def add_file(self, path: Path) -> str:
        """Add a plugin that is one Python file, and return its owner's name."""
        path = path.resolve()
        if path not in self.files:
            try:
                self.add(_import_file(path), str(path))
            except Exception as error:
                raise StgraphError(f"Could not load {path}: {_describe(error)}") from error
            self.files.append(path)
        return str(path)

    @property
    def owners(self) -> list[str]:
        return [name for name, _ in self._manager.list_name_plugin()]

    def components(self, kind: str) -> list[Component]:
        """Every usable component of a kind, by name."""
        return [found[0] for _, found in sorted(self._collect(kind).items()) if len(found) == 1]

    def get(self, kind: str, name: str) -> Component:
        registered = self._collect(kind)
        if name not in registered:
            hint = "\n".join([*self.problems, "Run `stgraph plugins` to see what is installed."])
            raise unknown("plugin" if kind == "recipe" else kind, name, registered, hint)
        if len(registered[name]) > 1:
            raise StgraphError(_clash(registered[name]))
        return registered[name][0]

    def resolve(self, kind: str, choice: Choice, path: str | None = None) -> Choice:
        """Check a choice and fill in its defaults."""
        component, values = self._split(kind, choice, path)
        return {"name": component.name, **component.resolve(values, path)}

    def build(self, kind: str, choice: Choice, *context: object) -> Any:
        component, values = self._split(kind, choice)
        return component.build(*context, **values)

    def _split(
        self, kind: str, choice: Choice, path: str | None = None
    ) -> tuple[Component, dict[str, Any]]:
        values = dict(choice)
        name = values.pop("name", None)
        if not isinstance(name, str):
            raise StgraphError(f"The settings under {path or kind} name no {kind}: add `name`.")
        return self.get(kind, name), values

    def _collect(self, kind: str) -> dict[str, list[Component]]:
        if kind in self._components:
            return self._components[kind]
        registered: dict[str, list[Component]] = {}

        def register(owner: str, name: str, factory: Callable[..., Any]) -> None:
            registered.setdefault(name, []).append(Component(kind, name, owner, factory))

        # One call for each plugin, so that a failure in one spares the others.
        for hook in getattr(self._manager.hook, f"register_{KINDS[kind]}").get_hookimpls():
            arguments = [partial(register, hook.plugin_name) for _ in hook.argnames]
            self._try(hook.plugin_name, partial(hook.function, *arguments))
        for found in registered.values():
            if len(found) > 1:
                self._report(_clash(found))
        self._components[kind] = registered
        return registered

    def _add_loaded(self, load: Callable[[], object], owner: str) -> None:
        self.add(load(), owner)

    def _try(self, owner: str, action: Callable[[], object]) -> None:
        try:
            action()
        except (Exception, SystemExit) as error:
            self._report(f"Plugin {owner} failed to load: {_describe(error)}")

    def _report(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)
            log.warning(problem)


@cache
def default_registry() -> Registry:
    """The registry of this process, built on first use."""
    return Registry.discover()


def _import_file(path: Path) -> object:
    name = f"stgraph_file_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _clash(found: list[Component]) -> str:
    owners = " and ".join(component.owner for component in found)
    return (
        f"The {found[0].kind} {found[0].name!r} is registered by both {owners}. "
        "Rename or uninstall one of them."
    )
