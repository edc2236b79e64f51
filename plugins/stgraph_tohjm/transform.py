"""The scale transform, St: from a coarse scale back to the joints (equation 9)."""

import torch
from torch import Tensor, nn

from stgraph.nn import mix_nodes
from stgraph.nn.products import product


class NodeLinear(nn.Module):
    """Its own linear map for each node of [persons, nodes, steps, channels]."""

    def __init__(self, nodes: int, in_channels: int, out_channels: int) -> None:
        super().__init__()
        bound = in_channels**-0.5
        weight = torch.empty(nodes, in_channels, out_channels).uniform_(-bound, bound)
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.zeros(nodes, 1, out_channels))

    def forward(self, x: Tensor) -> Tensor:
        by_node = x.transpose(0, 1)
        y = product(by_node.flatten(1, 2), self.weight) + self.bias
        return torch.unflatten(y, 1, by_node.shape[1:3]).transpose(0, 1)


class ScaleTransform(nn.Module):
    """An MLP for each coarse node, whose output is cut into features for its member joints.

    The rows of an MLP's last layer that serve one joint are kept under that joint, so the
    graph's edges say which hidden layer a joint reads.

    Shapes:
        x: [persons, coarse nodes, steps, channels]
        members: [1 or persons, joints, coarse nodes]
        returns: [persons, joints, steps, channels]
    """

    def __init__(self, nodes: int, joints: int, channels: int, hidden: int) -> None:
        super().__init__()
        self.hidden = NodeLinear(nodes, channels, hidden)
        self.output = NodeLinear(joints, hidden, channels)

    def forward(self, x: Tensor, members: Tensor) -> Tensor:
        owners = members / members.sum(-1, keepdim=True).clamp(min=1)
        joints: Tensor = self.output(mix_nodes(owners, self.hidden(x).relu()))
        return joints
