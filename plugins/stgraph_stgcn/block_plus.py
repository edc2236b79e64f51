"""The ST-GCN++ block (Duan, Wang, Chen and Lin, "PYSKL", 2022)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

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
    shortcut,
)
from stgraph.nn.norm import channels_first, channels_last, normed
from stgraph.nn.products import is_eager_cpu
from stgraph.plugin.settings import Fraction


class SixBranches(nn.Module):
    """Four dilated convolutions, a max-pool and a pointwise branch, side by side.

    Each begins with a 1x1 convolution, and here they share one. The first five then normalise.
    """

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        *dilated, pooled, plain = branch_widths(channels, 6)
        self.sizes, self.stride = [sum(dilated), pooled], stride
        self.reduce = Conv(channels, channels)
        self.reduce_norm: BatchNorm | None = BatchNorm(channels - plain)
        self.dilated = DilatedBranches(dilated, (1, 2, 3, 4), stride)
        self.norm = BatchNorm(channels)
        self.mix = Conv(channels, channels, norm=True)

    def forward(self, x: Tensor) -> Tensor:
        reduced = self.reduce(x)
        plain = reduced[:, :, :: self.stride, sum(self.sizes) :]
        # Odd widths are slow, so the last branch's channels come along, to be ignored.
        dilated, rest = self.dilated.apart(normed(reduced, self.reduce_norm))
        branches = torch.cat([*dilated, self._pool(rest[..., : self.sizes[1]]).relu(), plain], -1)
        mixed: Tensor = self.mix(activate(self.norm(branches)))
        return mixed

    def _pool(self, x: Tensor) -> Tensor:
        x = x.contiguous()
        if is_eager_cpu(x) and not x.requires_grad:  # torch's pool would find the indices too.
            y = x.clone()
            y[:, :, 1:].clamp_(min=x[:, :, :-1])
            y[:, :, :-1].clamp_(min=x[:, :, 1:])
            return y[:, :, :: self.stride]
        image = channels_first(x)
        return channels_last(functional.max_pool2d(image, (1, 3), (1, self.stride), (0, 1)))

    def fold(self) -> None:
        """Merge the first BatchNorm into the weights. `freeze` calls this."""
        if self.reduce_norm is not None:
            scale, shift = self.reduce_norm.scale_and_shift()
            self.reduce.weight[: len(scale)] *= scale[:, None, None, None]
            self.reduce.bias[: len(scale)].mul_(scale).add_(shift)
            self.reduce_norm = None


class StgcnPlusBlock(Backbone):
    """ST-GCN++: a freely learned graph with its own residual, then six temporal branches."""

    def __init__(self, spec: BlockSpec, *, dropout: Fraction = 0.0) -> None:
        super().__init__()
        before, width = spec.in_channels, spec.out_channels
        self.spatial = GraphConv(spec.nodes, before, width, "directed", "free", norm=True)
        self.around = nn.Identity() if before == width else Conv(before, width, norm=True)
        self.temporal = SixBranches(width, spec.stride)
        self.dropout = nn.Dropout(0 if spec.first else dropout)
        self.shortcut = shortcut(spec)

    def forward(self, scale: Scale) -> Tensor:
        x = activate(self.spatial(scale.x, scale.links), self.around(scale.x))
        y: Tensor = self.dropout(self.temporal(x))
        return activate(y, None if self.shortcut is None else self.shortcut(scale.x))
