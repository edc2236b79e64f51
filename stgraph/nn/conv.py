"""Convolutions along time, each node on its own."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from stgraph.errors import StgraphError
from stgraph.nn.contracts import BlockSpec
from stgraph.nn.cpu import as_image, convolve, spectral_conv, spectral_pays, spectral_weight
from stgraph.nn.norm import BatchNorm, channels_first, channels_last, normed
from stgraph.nn.products import is_eager_cpu

_NORMED = "UnsafeViewBackward0"  # What `BatchNorm` returns. No backward pass reads it.


class Conv(nn.Module):
    """A convolution along time, pointwise by default, with BatchNorm after it if `norm`.

    Shapes:
        x: [persons, nodes, frames, in_channels]
        returns: [persons, nodes, ceil(frames / stride), out_channels]
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int = 1,
        stride: int = 1,
        dilation: int = 1,
        norm: bool = False,
    ) -> None:
        super().__init__()
        if kernel % 2 == 0:
            raise StgraphError(f"A temporal kernel must be odd, not {kernel}.")
        self.stride, self.dilation, self.padding = stride, dilation, dilation * (kernel // 2)
        self.weight, self.bias = conv_parameters(in_channels, out_channels, (1, kernel))
        self.norm = BatchNorm(out_channels) if norm else None
        self.frozen = False
        self._kept: tuple[tuple[int, int], Tensor] | None = None

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.weight.shape[3]
        if (
            kernel > 3
            and self.dilation == 1
            and is_eager_cpu(x)
            and spectral_pays(x, self.weight, self.stride)
        ):
            y = spectral_conv(x, self._spectrum(x.shape[2]), self.bias, kernel, self.stride)
            return normed(y, self.norm)
        if kernel == self.stride == 1 and is_eager_cpu(x):
            y = convolve(as_image(x, x.shape), self.weight, self.bias)
            return normed(channels_last(y).view(*x.shape[:3], -1), self.norm)
        y = functional.conv2d(
            channels_first(x),
            self.weight,
            self.bias,
            (1, self.stride),
            (0, self.padding),
            (1, self.dilation),
        )
        return normed(channels_last(y), self.norm)

    def _spectrum(self, frames: int) -> Tensor:
        if self.weight.requires_grad or not self.frozen:
            return spectral_weight(self.weight, frames)
        if self._kept is None or self._kept[0] != (frames, self.weight._version):
            self._kept = ((frames, self.weight._version), spectral_weight(self.weight, frames))
        return self._kept[1]

    def fold(self) -> None:
        """Merge the BatchNorm into the weights. `freeze` calls this."""
        self.frozen = not self.weight.is_inference()
        if self.norm is not None:
            scale, shift = self.norm.scale_and_shift()
            self.weight.mul_(scale[:, None, None, None])
            self.bias.mul_(scale).add_(shift)
            self.norm = None


class DilatedBranches(nn.Module):
    """Consecutive groups of `widths` channels, each through ReLU and a dilated convolution."""

    def __init__(self, widths: Sequence[int], dilations: Sequence[int], stride: int = 1) -> None:
        super().__init__()
        self.widths = list(widths)
        self.branches = nn.ModuleList(
            Conv(width, width, 3, stride, dilation)
            for width, dilation in zip(widths, dilations, strict=True)
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat(self.apart(x)[0], -1)

    def apart(self, x: Tensor) -> tuple[list[Tensor], Tensor]:
        """The output in pieces, to be joined along the channels, and those of `x` left over."""
        *groups, rest = x.split([*self.widths, x.shape[-1] - sum(self.widths)], -1)
        copies = (group.clone(memory_format=torch.contiguous_format) for group in groups)
        return [conv(x.relu_()) for conv, x in zip(self.branches, copies, strict=True)], rest


def branch_widths(channels: int, branches: int) -> list[int]:
    """Equal shares of the channels, with the remainder in the first."""
    if channels < branches:
        raise StgraphError(f"A block with {branches} branches needs that width, not {channels}.")
    share = channels // branches
    return [channels - share * (branches - 1), *[share] * (branches - 1)]


def activate(y: Tensor, residual: Tensor | None = None) -> Tensor:
    """ReLU of `y`, plus any `residual`. `y` may be overwritten."""
    if is_eager_cpu(y) and (y.grad_fn.name() == _NORMED if y.grad_fn else not y.requires_grad):
        return (y if residual is None else y.add_(residual)).relu_()
    return (y if residual is None else y + residual).relu()


def shortcut(spec: BlockSpec) -> nn.Module | None:
    """ST-GCN's residual: none in the first block, else the identity wherever shapes allow it."""
    if spec.first:
        return None
    if spec.in_channels == spec.out_channels and spec.stride == 1:
        return nn.Identity()
    return Conv(spec.in_channels, spec.out_channels, stride=spec.stride, norm=True)


def conv_parameters(
    in_channels: int, out_channels: int, kernel: tuple[int, int]
) -> tuple[nn.Parameter, nn.Parameter]:
    """A weight as `nn.Conv2d` draws it, laid out channels-last, and a zero bias."""
    weight = torch.empty(out_channels, in_channels, *kernel, memory_format=torch.channels_last)
    bound = (in_channels * kernel[0] * kernel[1]) ** -0.5
    return nn.Parameter(weight.uniform_(-bound, bound)), nn.Parameter(torch.zeros(out_channels))
