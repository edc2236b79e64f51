"""Writing a new plugin's package."""

import re
from importlib.util import find_spec
from pathlib import Path

import jinja2

from stgraph.errors import StgraphError
from stgraph.plugin import default_registry


def write_plugin(name: str, folder: Path) -> Path:
    """A package `stgraph-NAME`, with a recipe and a backbone of that name."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        raise StgraphError(
            f"{name!r} is no plugin name: use letters, digits, - and _, as in my-net."
        )
    registry, module = default_registry(), "stgraph_" + name.replace("-", "_").lower()
    taken = {found.name for kind in ("recipe", "backbone") for found in registry.components(kind)}
    if name in taken or find_spec(module):
        raise StgraphError(f"The name {name!r} is taken by an installed plugin. Choose another.")
    files = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        f"{module}/__init__.py": "hooks.py",
        f"{module}/block.py": "block.py",
        f"{module}/recipe.py": "recipe.py",
        f"tests/test_{module}.py": "test.py",
    }
    if folder.is_file() or (existing := [path for path in files if (folder / path).exists()]):
        clash = folder if folder.is_file() else folder / existing[0]
        raise StgraphError(f"{clash} exists already. Choose another --out.")
    loader = jinja2.PackageLoader("stgraph.testing", "template")
    templates = jinja2.Environment(loader=loader, keep_trailing_newline=True)
    for path, template in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        text = templates.get_template(f"{template}.jinja").render(name=name, module=module)
        (folder / path).write_text(text, "utf-8")
    return folder
