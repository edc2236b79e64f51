"""swift: stgraph's own recipe."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stgraph import hookimpl

if TYPE_CHECKING:
    from stgraph.nn import Backbone, Encoder
    from stgraph.plugin import Register
    from stgraph.training import Recipe


@hookimpl
def register_backbones(register: Register[Backbone]) -> None:
    from stgraph_swift.block import SwiftBlock

    register("swift", SwiftBlock)


@hookimpl
def register_encoders(register: Register[Encoder]) -> None:
    from stgraph_swift.towers import TowersEncoder

    register("towers", TowersEncoder)


@hookimpl
def register_recipes(register: Register[Recipe]) -> None:
    from stgraph_swift.recipe import swift

    register("swift", swift)
