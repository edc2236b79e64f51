"""An ensemble in one encoder."""

from torch import nn

from stgraph.graph import DenseGraph
from stgraph.nn import EncoderSpec, Features
from stgraph.plugin.settings import Count
from stgraph_basics.stack import StackEncoder, Widths
from stgraph_swift.body import BodyDescription, BodyTower


class TowersEncoder(StackEncoder):
    """A stack of blocks on the joints, beside `bodies` small networks on the whole body.

    The two kinds make different mistakes. Each tower's output is a scale, for the classifier
    `voting`. With `partners`, the body networks also see how far the other people are.
    """

    def __init__(
        self,
        spec: EncoderSpec,
        *,
        widths: Widths = (64, 64, 128, 128, 256, 256),
        strides: Widths | None = None,
        bodies: Count = 2,
        partners: bool = False,
    ) -> None:
        super().__init__(spec, widths=widths, strides=strides)
        self.description = BodyDescription(spec.topology.nodes["joint"], spec.dimensions, partners)
        pace = [1, *(stride for stride in self.blocks.strides if stride > 1)]
        self.bodies = nn.ModuleList(
            BodyTower(self.description.channels, self.out_channels, pace) for _ in range(bodies)
        )
        self.num_scales = 1 + bodies

    def forward(self, graph: DenseGraph) -> Features:
        (joints,), valid = super().forward(graph)
        body = self.description(graph.joint, graph.clip)
        return Features((joints, *(tower(body).expand_as(joints) for tower in self.bodies)), valid)
