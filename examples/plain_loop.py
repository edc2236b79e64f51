"""stgraph's layers and a mining loss in a plain training loop, on a custom skeleton."""

from pathlib import Path

import torch
from torch import nn

import stgraph
from stgraph.graph import get_topology, lower
from stgraph.nn import Conv, GraphConv, InputNorm

layout = stgraph.get_layout(Path(__file__).with_name("dog.toml"))
topology = get_topology(layout)


class NextPose(nn.Module):
    """Predicts each joint's next position, in every frame."""

    def __init__(self, width=16):
        super().__init__()
        self.norm = InputNorm(layout.num_joints, 2)
        self.spatial = GraphConv(topology.nodes["joint"], 2, width, norm=True)
        self.output = Conv(width, 2)

    def forward(self, batch):
        joints = self.norm(lower(batch, topology).joint)
        return self.output(self.spatial(joints.x, joints.links).relu()).transpose(1, 2)


torch.manual_seed(0)
phase = (
    torch.rand(8, 1, 1, 1) * 6 + torch.arange(17)[:, None] * 0.4 + torch.arange(layout.num_joints)
)
keypoints = torch.stack([phase.cos(), phase.sin()], -1)  # [clips, 1, frames, joints, 2]
batch = stgraph.build_batch(keypoints[:, :, :-1], layout)
target = keypoints[:, 0, 1:]

model, mining, history = NextPose(), stgraph.create_loss("tohjm", k=4), []
optimiser = torch.optim.Adam(model.parameters(), 0.02)
for _ in range(40):
    errors = (model(batch) - target).square().sum(-1)  # [persons, frames, joints]
    loss = mining(errors, torch.ones_like(errors, dtype=torch.bool))
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    history.append(loss.item())
losses = {"plain loop": (history[0], history[-1])}
print(f"{layout}, with {len(layout.bones)} bones: loss {history[0]:.3f} -> {history[-1]:.3f}")
