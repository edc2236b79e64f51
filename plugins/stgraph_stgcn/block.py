"""The ST-GCN block."""

from typing import Literal

from torch import Tensor, nn

from stgraph.graph import Scale, Strategy
from stgraph.nn import Backbone, BlockSpec, Conv, GraphConv, activate, shortcut
from stgraph.plugin.settings import Count, Fraction


class StgcnBlock(Backbone):
    """ST-GCN: a partitioned graph convolution, then a temporal one, with a residual."""

    def __init__(
        self,
        spec: BlockSpec,
        *,
        kernel: Count = 9,
        dropout: Fraction = 0.0,
        partition: Strategy = "spatial",
        edges: Literal["scaled", "free"] = "scaled",
    ) -> None:
        super().__init__()
        width = spec.out_channels
        self.spatial = GraphConv(spec.nodes, spec.in_channels, width, partition, edges, norm=True)
        self.temporal = Conv(width, width, kernel, spec.stride, norm=True)
        self.dropout = nn.Dropout(0 if spec.first else dropout)
        self.shortcut = shortcut(spec)

    def forward(self, scale: Scale) -> Tensor:
        y: Tensor = self.dropout(self.temporal(activate(self.spatial(scale.x, scale.links))))
        return activate(y, None if self.shortcut is None else self.shortcut(scale.x))
