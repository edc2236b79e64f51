"""The fusion block, FS-B: attention between two adjacent scales (equations 5 to 8)."""

import torch
from torch import Tensor, nn

from stgraph.graph import Scale
from stgraph.nn import masked_mean, mix_nodes

_UNLINKED = -4.0  # The starting logit of a pair that the graph does not join.
_UNSEEN = -1e4  # Added for a source that was never seen.


def _three_layers(channels: int, hidden: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(channels, hidden),
        nn.ReLU(),
        nn.Linear(hidden, hidden),
        nn.ReLU(),
        nn.Linear(hidden, hidden),
    )


class CrossScaleAttention(nn.Module):
    """Messages both ways between a fine and a coarse scale, on a learnable bipartite graph.

    Each person has one attention matrix for each direction, applied to every frame. Its logits
    start from the graph's edges between the scales.

    Shapes:
        up: [1 or persons, coarse nodes, fine nodes]; down: its reverse
        returns: the message to the fine scale and that to the coarse, each shaped as its `x`
    """

    no_weight_decay = ("up_bias", "down_bias")

    def __init__(self, fine_nodes: int, coarse_nodes: int, channels: int, hidden: int) -> None:
        super().__init__()
        self.fine, self.coarse = _three_layers(channels, hidden), _three_layers(channels, hidden)
        self.up_bias = nn.Parameter(torch.zeros(coarse_nodes, fine_nodes))
        self.down_bias = nn.Parameter(torch.zeros(fine_nodes, coarse_nodes))

    def attention(
        self, fine: Scale, coarse: Scale, up: Tensor, down: Tensor
    ) -> tuple[Tensor, Tensor]:
        """[persons, targets, sources] to the fine scale and to the coarse. Rows sum to one."""
        keys = self.coarse(masked_mean(coarse.x, coarse.valid))
        affinity = self.fine(masked_mean(fine.x, fine.valid)) @ keys.mT * keys.shape[-1] ** -0.5
        return (
            _softmax(affinity + self.down_bias, down, coarse.valid),
            _softmax(affinity.mT + self.up_bias, up, fine.valid),
        )

    def forward(
        self, fine: Scale, coarse: Scale, up: Tensor, down: Tensor
    ) -> tuple[Tensor, Tensor]:
        to_fine, to_coarse = self.attention(fine, coarse, up, down)
        return mix_nodes(to_fine, coarse.x), mix_nodes(to_coarse, fine.x)


def _softmax(logits: Tensor, edges: Tensor, source_valid: Tensor) -> Tensor:
    unseen = ~source_valid.any(-1)[:, None]
    return (logits + _UNLINKED * (edges == 0) + _UNSEEN * unseen).softmax(-1)
