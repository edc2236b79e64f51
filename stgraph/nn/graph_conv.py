"""Graph convolution on dense tensors."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from stgraph.graph import Nodes, Strategy, partition_masks
from stgraph.graph.partitions import split_links
from stgraph.nn.conv import conv_parameters
from stgraph.nn.cpu import GraphProduct
from stgraph.nn.norm import BatchNorm, channels_first, channels_last, normed
from stgraph.nn.products import is_eager_cpu, product


def mix_nodes(matrix: Tensor, x: Tensor) -> Tensor:
    """Each target's weighted sum of the sources, in every frame and channel.

    Shapes:
        matrix: [1 or persons, targets, sources]
        x: [persons, sources, ...]
        returns: [persons, targets, ...]
    """
    return torch.unflatten(product(matrix, x.flatten(2)), 2, x.shape[2:])


class GraphConv(nn.Module):
    """ST-GCN's spatial layer, `sum_k A_k (x W_k + b_k)`, with `A_k` a partition of the links.

    `edges="scaled"` learns a weight for each link (edge importance). `"free"` learns an addition
    to each pair of nodes, linked or not.

    Shapes:
        x: [persons, nodes, frames, in_channels]
        links: [1 or persons, nodes, nodes]
        extra: [persons, subsets, nodes, nodes], added to the subsets
        returns: [persons, nodes, frames, out_channels]
    """

    masks: Tensor

    def __init__(
        self,
        nodes: Nodes,
        in_channels: int,
        out_channels: int,
        partition: Strategy = "spatial",
        edges: Literal["scaled", "free"] = "scaled",
        norm: bool = False,
    ) -> None:
        super().__init__()
        self.partition, self.edges = partition, edges
        self.register_buffer("masks", partition_masks(nodes.depths, partition), persistent=False)
        subsets = len(self.masks)
        self.weight, _ = conv_parameters(in_channels, out_channels, (subsets, 1))
        self.bias = nn.Parameter(torch.zeros(subsets, out_channels))
        self.edge_weight = nn.Parameter(torch.full_like(self.masks, float(edges == "scaled")))
        self.norm = BatchNorm(out_channels) if norm else None
        self.register_buffer("shift", None)

    def adjacency(self, links: Tensor) -> Tensor:
        """The weighted subsets: [1 or persons, subsets, targets, sources]."""
        subsets = split_links(links, self.masks, self.partition)
        return subsets * self.edge_weight if self.edges == "scaled" else subsets + self.edge_weight

    def forward(self, x: Tensor, links: Tensor, extra: Tensor | None = None) -> Tensor:
        adjacency = self.adjacency(links) if extra is None else self.adjacency(links) + extra
        by_target = adjacency.transpose(1, 2)  # [., targets, subsets, sources]
        bias = by_target.sum(-1) @ self.bias  # [., targets, out_channels]
        if self.shift is not None:
            bias = bias + self.shift
        if is_eager_cpu(x):
            zeros_learn = self.edges == "free" or extra is not None
            y = GraphProduct.apply(adjacency, x, self.weight, bias, zeros_learn)
            return normed(y, self.norm)
        # With each node's subsets as the rows of a small image, one convolution applies every W_k.
        gathered = mix_nodes(by_target.flatten(1, 2), x).unflatten(1, by_target.shape[1:3])
        y = channels_last(functional.conv2d(channels_first(gathered.flatten(0, 1)), self.weight))
        y = y.squeeze(1).unflatten(0, (-1, x.shape[1])) + bias[:, :, None]
        return normed(y, self.norm)

    def fold(self) -> None:
        """Merge the BatchNorm into the weights. `freeze` calls this."""
        if self.norm is not None:
            scale, self.shift = self.norm.scale_and_shift()
            self.weight.mul_(scale[:, None, None, None])
            self.bias.mul_(scale)
            self.norm = None
