"""T_ohjm-MSstgcn (Electronics 11(21), 3498, 2022; doi:10.3390/electronics11213498)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stgraph import hookimpl

if TYPE_CHECKING:
    from stgraph.nn import Decoder, Encoder, Loss
    from stgraph.plugin import Register
    from stgraph.training import Recipe


@hookimpl
def register_encoders(register: Register[Encoder]) -> None:
    from stgraph_tohjm.encoder import MultiscaleEncoder

    register("multiscale", MultiscaleEncoder)


@hookimpl
def register_decoders(register: Register[Decoder]) -> None:
    from stgraph_tohjm.decoder import GraphGruDecoder

    register("graph-gru", GraphGruDecoder)


@hookimpl
def register_losses(register: Register[Loss]) -> None:
    from stgraph_tohjm import mining

    register("tohjm", mining.tohjm)
    register("ohkm", mining.ohkm)
    register("mse", mining.mse)


@hookimpl
def register_recipes(register: Register[Recipe]) -> None:
    from stgraph_tohjm.recipe import tohjm

    register("tohjm", tohjm)
