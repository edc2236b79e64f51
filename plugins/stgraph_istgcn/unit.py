"""The IST-GCN unit: attention, the rotated graph convolution and inception temporal layers."""

from typing import Literal

import torch
from torch import Tensor, nn

from stgraph.graph import Scale
from stgraph.nn import (
    Backbone,
    BatchNorm,
    BlockSpec,
    Conv,
    DilatedBranches,
    GraphConv,
    activate,
    branch_widths,
    masked_mean,
    mix_nodes,
    shortcut,
)


class ChannelGate(nn.Module):
    """ATT: scale each channel by 0 to 2, from its mean over the person. It starts as identity."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, hidden := max(channels // 4, 8))
        self.excite = nn.Linear(hidden, channels)
        for parameter in self.excite.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor, valid: Tensor) -> Tensor:
        mean = masked_mean(x.flatten(1, 2), valid.flatten(1))
        gate: Tensor = 2 * self.excite(self.squeeze(mean).relu()).sigmoid()
        return x * gate[:, None, None]


class RotatedGraphConv(nn.Module):
    """R-GCN: mix all nodes with a learned matrix, set that beside the input, and reduce.

    The paper rotates nodes into the channel position for a 1x1 convolution, which is this product.
    """

    def __init__(self, nodes: int, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.mix = nn.Linear(nodes, nodes)
        self.reduce = Conv(2 * in_channels, out_channels, norm=True)

    def forward(self, x: Tensor, links: Tensor) -> Tensor:
        mixed = mix_nodes(self.mix.weight[None], x) + self.mix.bias[:, None, None]
        reduced: Tensor = self.reduce(torch.cat([mixed.to(x.dtype), x], -1))
        return reduced


def inception_layer(channels: int, stride: int) -> list[nn.Module]:
    """Four branches with dilations 1 to 4. Their 1x1 reductions are one product."""
    branches = DilatedBranches(branch_widths(channels, 4), (1, 2, 3, 4), stride)
    return [Conv(channels, channels, norm=True), branches, BatchNorm(channels)]


class IstgcnUnit(Backbone):
    """IST-GCN's unit. The paper's ablation R has temporal="plain", and I has spatial="graph"."""

    def __init__(
        self,
        spec: BlockSpec,
        *,
        spatial: Literal["rotated", "graph"] = "rotated",
        temporal: Literal["inception", "plain"] = "inception",
        attention: bool = True,
    ) -> None:
        super().__init__()
        width = spec.out_channels
        self.learns_topology = spatial == "rotated"
        self.gate = ChannelGate(spec.in_channels) if attention else None
        self.spatial = (
            RotatedGraphConv(len(spec.nodes), spec.in_channels, width)
            if spatial == "rotated"
            else GraphConv(spec.nodes, spec.in_channels, width, norm=True)
        )
        self.temporal = (
            nn.Sequential(
                *inception_layer(width, spec.stride), nn.ReLU(), *inception_layer(width, 1)
            )
            if temporal == "inception"
            else Conv(width, width, 9, spec.stride, norm=True)
        )
        self.shortcut = shortcut(spec)

    def forward(self, scale: Scale) -> Tensor:
        x = scale.x if self.gate is None else self.gate(scale.x, scale.valid)
        y: Tensor = self.temporal(activate(self.spatial(x, scale.links)))
        return activate(y, None if self.shortcut is None else self.shortcut(scale.x))
