"""IST-GCN, the Inception-ST-GCN (Hindawi, 2022, article 2721618)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stgraph import hookimpl

if TYPE_CHECKING:
    from stgraph.nn import Backbone
    from stgraph.plugin import Register
    from stgraph.training import Recipe


@hookimpl
def register_backbones(register: Register[Backbone]) -> None:
    from stgraph_istgcn.unit import IstgcnUnit

    register("istgcn", IstgcnUnit)


@hookimpl
def register_recipes(register: Register[Recipe]) -> None:
    from stgraph_istgcn.recipe import istgcn

    register("istgcn", istgcn)
