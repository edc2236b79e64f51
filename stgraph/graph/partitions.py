"""ST-GCN's ways of splitting a node's neighbourhood into subsets with weights of their own."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, get_args

import torch
from torch import Tensor

from stgraph.errors import unknown

Strategy: TypeAlias = Literal["uniform", "distance", "spatial", "directed"]


def partition_masks(depths: Sequence[int], strategy: Strategy) -> Tensor:
    """The subset that each pair of nodes would fall in: [subsets, targets, sources].

    uniform: one subset. distance: the node, then its neighbours. spatial and directed: the node
    with neighbours as far from the centre as it, then nearer ones, then farther ones.
    """
    depth = torch.tensor(depths)
    itself = torch.eye(len(depths), dtype=torch.bool)
    nearer = depth[None] < depth[:, None]
    match strategy:
        case "uniform":
            masks = [torch.ones_like(itself)]
        case "distance":
            masks = [itself, ~itself]
        case "spatial" | "directed":
            masks = [~(nearer | nearer.T), nearer, nearer.T]
        case _:
            raise unknown("partition", strategy, get_args(Strategy))
    return torch.stack(masks).float()


def split_links(links: Tensor, masks: Tensor, strategy: Strategy) -> Tensor:
    """Add self-loops, split, and normalise by the receiving node's degree.

    "directed" normalises inside each subset, as ST-GCN++ does; the others over all of them.

    Shapes:
        links: [..., targets, sources]
        returns: [..., subsets, targets, sources]
    """
    loops = torch.eye(links.shape[-1], dtype=links.dtype, device=links.device)
    subsets = torch.maximum(links, loops).unsqueeze(-3) * masks
    degree = subsets.sum(-1 if strategy == "directed" else (-3, -1), keepdim=True)
    return subsets / degree.clamp(min=1)


def partition(links: Tensor, depths: Sequence[int], strategy: Strategy = "spatial") -> Tensor:
    """Normalised subsets [..., subsets, targets, sources] of links [..., targets, sources]."""
    return split_links(links, partition_masks(depths, strategy).to(links), strategy)
