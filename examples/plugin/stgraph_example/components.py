"""Components written with PyG's message passing, where the bundled ones use dense operators."""

import torch
from torch import Tensor, nn
from torch_geometric.data import HeteroData
from torch_geometric.nn import SAGEConv

from stgraph.graph import DenseGraph, Scale, lower
from stgraph.nn import (
    Backbone,
    BlockSpec,
    Conv,
    Decoder,
    Encoder,
    EncoderSpec,
    Features,
    HeadSpec,
    InputNorm,
    Loss,
    Prediction,
    masked_mean,
)


class SageBlock(Backbone):
    """GraphSAGE on each frame, then a convolution along time."""

    def __init__(self, spec: BlockSpec, *, kernel: int = 5) -> None:
        super().__init__()
        # Nodes are the first axis. PyG's default of -2 would pass messages between frames.
        self.spatial = SAGEConv(spec.in_channels, spec.out_channels, node_dim=0)
        self.temporal = Conv(spec.out_channels, spec.out_channels, kernel, spec.stride, norm=True)

    def forward(self, scale: Scale) -> Tensor:
        x = self.spatial(scale.x.flatten(0, 1), scale.edge_index()).relu()
        return self.temporal(x.unflatten(0, scale.x.shape[:2])).relu()


class JointsAndBones(Encoder):
    """Each joint takes in its bone over the bipartite edges; backbone blocks follow."""

    takes_hetero_data = True
    reads = ("joint", "bone")
    stride = 4

    def __init__(self, spec: EncoderSpec, *, width: int = 48) -> None:
        super().__init__()
        joints = spec.topology.nodes["joint"]
        self.topology, self.out_channels = spec.topology, width
        self.joint_norm = InputNorm(len(joints), spec.in_channels)
        self.bone_norm = InputNorm(len(spec.topology.nodes["bone"]), spec.in_channels)
        self.down = SAGEConv(spec.in_channels, width, node_dim=0)
        self.blocks = nn.ModuleList(
            spec.backbone(BlockSpec(joints, width, width, stride=2)) for _ in range(2)
        )

    def forward(self, graph: HeteroData) -> Features:
        dense = lower(graph, self.topology, strict=False)
        scale, bones = self.joint_norm(dense.joint), self.bone_norm(dense.bone)
        pair = (bones.x.flatten(0, 1), scale.x.flatten(0, 1))
        x = self.down(pair, graph["bone", "down", "joint"].edge_index)
        scale = scale.strided(x.unflatten(0, scale.x.shape[:2]).relu())
        for block in self.blocks:
            scale = scale.strided(block(scale), stride=2)
        return Features((scale.x,), scale.valid)


class Extrapolate(Decoder):
    """Predict the next poses at once, as offsets from the last one."""

    baseline = "repeating the last pose"

    def __init__(self, spec: HeadSpec, *, horizon: int = 3) -> None:
        super().__init__()
        self.horizon, self.dimensions = horizon, spec.dimensions
        self.offsets = nn.Linear(spec.channels, horizon * spec.dimensions)

    def forward(self, features: Features, graph: DenseGraph) -> Prediction:
        person, frame = torch.arange(len(graph.clip)), graph.length[graph.clip] - 1
        last = graph.joint.x[person, :, frame, : self.dimensions][:, None]
        offsets = self.offsets(masked_mean(sum(features.scales), features.valid))
        values = last + 0.1 * offsets.unflatten(-1, (self.horizon, -1)).transpose(1, 2)
        known = graph.joint.valid[person, :, frame][:, None].expand(values.shape[:3])
        return Prediction(values, last.expand_as(values), known)


def robust(*, softness: float = 0.01) -> Loss:
    """The mean distance rather than its square, so that a tracking glitch counts for less."""

    def loss(errors: Tensor, valid: Tensor) -> Tensor:
        distances = (torch.where(valid, errors, 0) + softness**2).sqrt()
        return (distances * valid).sum() / valid.sum().clamp(min=1)

    return loss
