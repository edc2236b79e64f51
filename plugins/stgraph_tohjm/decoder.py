"""The decoder that predicts future poses with graph GRUs, from the coarse scale to the fine."""

import torch
from torch import Tensor, nn

from stgraph.graph import DenseGraph
from stgraph.graph.partitions import split_links
from stgraph.nn import Decoder, Features, HeadSpec, Prediction, masked_mean
from stgraph.plugin.settings import Count, Fraction


class GraphGruCell(nn.Module):
    """A GRU whose state passes through a learnable joint graph (equations 1 to 4).

    Shapes:
        inputs: [persons, joints, in_channels]; state: [persons, joints, hidden]
        adjacency: [1 or persons, joints, joints]
    """

    def __init__(self, joints: int, in_channels: int, hidden: int) -> None:
        super().__init__()
        self.edge_weight = nn.Parameter(torch.zeros(joints, joints))  # A_H, less the skeleton's.
        self.graph = nn.Linear(hidden, hidden, bias=False)  # W_H
        self.from_input = nn.Linear(in_channels, 3 * hidden)
        self.from_state = nn.Linear(hidden, 3 * hidden, bias=False)

    def forward(self, inputs: Tensor, state: Tensor, adjacency: Tensor) -> Tensor:
        spread = torch.bmm((adjacency + self.edge_weight).expand(len(state), -1, -1), state)
        reset_in, keep_in, new_in = self.from_input(inputs).chunk(3, -1)
        reset_hid, keep_hid, new_hid = self.from_state(self.graph(spread)).chunk(3, -1)
        candidate = torch.addcmul(new_in, (reset_in + reset_hid).sigmoid(), new_hid).tanh()
        keep = (keep_in + keep_hid).sigmoid()
        return torch.addcmul(candidate, keep, state - candidate)


def _head(hidden: int, dimensions: int, dropout: float) -> nn.Sequential:
    last = nn.Linear(hidden, dimensions)
    for parameter in last.parameters():
        nn.init.zeros_(parameter)  # Training starts from repeating the last pose.
    layers = [(nn.Linear(hidden, hidden), nn.LeakyReLU(0.1), nn.Dropout(dropout)) for _ in range(2)]
    return nn.Sequential(*layers[0], *layers[1], last)


class GraphGruDecoder(Decoder):
    """Predict the next `horizon` poses, each scale refining the coarser one's displacement."""

    baseline = "repeating the last pose"

    def __init__(
        self,
        spec: HeadSpec,
        *,
        horizon: Count = 10,
        hidden: Count | None = None,
        dropout: Fraction = 0.3,
    ) -> None:
        super().__init__()
        self.horizon, self.dimensions = horizon, spec.dimensions
        joints = spec.topology.layout.num_joints
        width, scales = hidden or spec.channels, range(spec.num_scales)
        self.starts = nn.ModuleList(
            nn.Identity() if width == spec.channels else nn.Linear(spec.channels, width)
            for _ in scales
        )
        self.cells = nn.ModuleList(GraphGruCell(joints, 4 * spec.dimensions, width) for _ in scales)
        self.heads = nn.ModuleList(_head(width, spec.dimensions, dropout) for _ in scales)

    def forward(self, features: Features, graph: DenseGraph) -> Prediction:
        adjacency = split_links(links := graph.joint.links, torch.ones_like(links[:1]), "uniform")[
            :, 0
        ]
        states = [
            start(masked_mean(x, features.valid))
            for start, x in zip(self.starts, features.scales, strict=True)
        ]
        last, velocity, acceleration, known = self._last_motion(graph)
        position, poses = last, []
        for _ in range(self.horizon):
            step = torch.zeros_like(position)
            for scale in reversed(range(len(states))):
                inputs = torch.cat([position, velocity, acceleration, step], -1)
                states[scale] = self.cells[scale](inputs, states[scale], adjacency)
                step = step + self.heads[scale](states[scale]) * known
            position, velocity, acceleration = position + step, step, step - velocity
            poses.append(position)
        values = torch.stack(poses, 1)
        valid = known[:, None, :, 0].expand(-1, self.horizon, -1)
        return Prediction(values, last[:, None].expand_as(values), valid)

    def _last_motion(self, graph: DenseGraph) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Position, velocity, acceleration and validity [persons, joints, .] before any padding."""
        person = torch.arange(len(graph.clip), device=graph.clip.device)[:, None]
        frame = graph.length[graph.clip, None] - 1 - torch.arange(3, device=person.device)
        index = person, slice(None), frame.clamp(min=0)
        valid = (graph.joint.valid[index] & (frame >= 0)[..., None])[..., None]
        now, before, earlier = torch.where(valid, graph.joint.x[index], 0)[
            ..., : self.dimensions
        ].unbind(1)
        velocity = (now - before) * valid[:, :2].all(1)
        acceleration = (now - 2 * before + earlier) * valid.all(1)
        return now, velocity, acceleration, valid[:, 0]
