"""ST-GCN (Yan, Xiong and Lin, AAAI 2018)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stgraph import hookimpl

if TYPE_CHECKING:
    from stgraph.nn import Backbone
    from stgraph.plugin import Register
    from stgraph.training import Recipe


@hookimpl
def register_backbones(register: Register[Backbone]) -> None:
    from stgraph_stgcn.block import StgcnBlock

    register("stgcn", StgcnBlock)


@hookimpl
def register_recipes(register: Register[Recipe]) -> None:
    from stgraph_stgcn.recipes import stgcn

    register("stgcn", stgcn)
