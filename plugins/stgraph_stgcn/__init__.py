"""ST-GCN (Yan, Xiong and Lin, AAAI 2018), PYSKL's ST-GCN++, and their makers' checkpoints."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stgraph import hookimpl

if TYPE_CHECKING:
    from stgraph.data import Profile
    from stgraph.nn import Backbone, Importer
    from stgraph.plugin import Register
    from stgraph.training import Recipe


@hookimpl
def register_backbones(register: Register[Backbone]) -> None:
    from stgraph_stgcn.block import StgcnBlock
    from stgraph_stgcn.block_plus import StgcnPlusBlock

    register("stgcn", StgcnBlock)
    register("stgcnpp", StgcnPlusBlock)


@hookimpl
def register_recipes(register: Register[Recipe]) -> None:
    from stgraph_stgcn.recipes import stgcn, stgcnpp

    register("stgcn", stgcn)
    register("stgcnpp", stgcnpp)


@hookimpl
def register_importers(register: Register[Importer]) -> None:
    from stgraph_stgcn.importers import official, pyskl

    register("official", official)
    register("pyskl", pyskl)


@hookimpl
def register_profiles(register: Register[Profile]) -> None:
    from stgraph_stgcn import profiles

    register("stgcn-kinetics", profiles.OfficialKinetics)
    register("stgcn-ntu", profiles.OfficialNtu)
    register("padded", profiles.Padded)
    register("pyskl-2d", profiles.Pyskl2d)
    register("pyskl-3d", profiles.Pyskl3d)
