"""A copy of a model for inference alone."""

import copy
from typing import TypeVar

import msgspec
import torch
from torch import nn

from stgraph.nn.model import Model

Module = TypeVar("Module", bound=nn.Module)


@torch.no_grad()
def freeze(model: Module) -> Module:
    """A copy with no decoder and no gradients, in which each layer with a `fold` has folded."""
    frozen = copy.deepcopy(model).eval().requires_grad_(False)
    if isinstance(frozen, Model):
        frozen.decoder, frozen.spec = None, msgspec.structs.replace(frozen.spec, decoder={})
    for module in list(frozen.modules()):
        if callable(fold := getattr(module, "fold", None)):
            fold()
    return frozen
