"""The swift block."""

import torch
from torch import Tensor, nn

from stgraph.graph import Scale
from stgraph.nn import Backbone, BlockSpec, Conv, GraphConv, activate, masked_mean, shortcut
from stgraph.plugin.settings import Count

_SUBSETS = 3
_KEY_CHANNELS = 16


class PoseGraph(nn.Module):
    """Extra edges for each person, from how their nodes' mean features agree. They start at 0.

    Shapes:
        returns: [persons, subsets, targets, sources]
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = nn.Linear(channels, 2 * _SUBSETS * _KEY_CHANNELS)
        self.gain = nn.Parameter(torch.zeros(_SUBSETS))

    def forward(self, scale: Scale) -> Tensor:
        both = self.project(masked_mean(scale.x, scale.valid)).unflatten(-1, (2, _SUBSETS, -1))
        queries, keys = both.permute(2, 0, 3, 1, 4)  # Each [persons, subsets, nodes, channels].
        edges: Tensor = (queries @ keys.mT * _KEY_CHANNELS**-0.5).tanh()
        return edges * self.gain[:, None, None]


class SwiftBlock(Backbone):
    """A graph convolution on skeleton, learned and per-person edges, then a temporal one."""

    def __init__(self, spec: BlockSpec, *, kernel: Count = 5, dynamic: bool = True) -> None:
        super().__init__()
        before, width = spec.in_channels, spec.out_channels
        self.pose_graph = PoseGraph(before) if dynamic and not spec.first else None
        self.spatial = GraphConv(spec.nodes, before, width, "directed", "free", norm=True)
        # Convolutions share their weights between nodes; this lets them tell a hand from a foot.
        self.identity = (
            nn.Parameter(torch.randn(len(spec.nodes), 1, width) * 0.3) if spec.first else None
        )
        self.temporal = Conv(width, width, kernel, spec.stride, norm=True)
        self.shortcut = shortcut(spec)

    def forward(self, scale: Scale) -> Tensor:
        extra = None if self.pose_graph is None else self.pose_graph(scale)
        x = self.spatial(scale.x, scale.links, extra)
        y: Tensor = self.temporal(activate(x, self.identity))
        return activate(y, None if self.shortcut is None else self.shortcut(scale.x))
