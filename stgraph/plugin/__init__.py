"""Hook specifications, typed settings and the registry of components."""

from stgraph.plugin.component import Choice, Component
from stgraph.plugin.hookspecs import KINDS, Register, hookimpl
from stgraph.plugin.registry import Registry, default_registry

__all__ = ["KINDS", "Choice", "Component", "Register", "Registry", "default_registry", "hookimpl"]
