"""Batch normalisation of features and of raw input."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from stgraph.graph import Scale


def channels_first(x: Tensor) -> Tensor:
    """A view as [persons, channels, nodes, frames], which convolutions read as channels-last."""
    return x.permute(0, 3, 1, 2)


def channels_last(x: Tensor) -> Tensor:
    """The inverse of `channels_first`."""
    return x.permute(0, 2, 3, 1)


class BatchNorm(nn.BatchNorm2d):
    """Over each channel of [persons, nodes, frames, channels]. Any past `num_features` become 0.

    `counted` [persons], where it is set, is 0 for the persons who only pad the batch.
    """

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor
    counted: Tensor | None = None

    def forward(self, input: Tensor) -> Tensor:
        state = [self.running_mean, self.running_var, self.weight, self.bias]
        if spare := input.shape[-1] - self.num_features:
            state = [functional.pad(values, (0, spare)) for values in state]
        y = self._normalise(input, *state)
        if spare and self.training:
            self.running_mean.copy_(state[0][:-spare])
            self.running_var.copy_(state[1][:-spare])
        # No view to autograd, so that `activate` can overwrite it.
        return torch.ops.aten._unsafe_view(y, y.shape) if y.requires_grad else y

    def _normalise(
        self, input: Tensor, running_mean: Tensor, running_var: Tensor, weight: Tensor, bias: Tensor
    ) -> Tensor:
        if self.training:
            self.num_batches_tracked += 1
        rate = 1 / max(int(self.num_batches_tracked), 1) if self.momentum is None else self.momentum
        if self.counted is None or not self.training:
            state = running_mean, running_var, weight, bias
            y = functional.batch_norm(channels_first(input), *state, self.training, rate, self.eps)
            return channels_last(y)
        x, counted = input.float(), self.counted[:, None, None, None]
        count = counted.sum().clamp(min=1) * x.shape[1] * x.shape[2]
        mean = (x * counted).sum((0, 1, 2)) / count
        variance = ((x - mean) * counted).square().sum((0, 1, 2)) / count
        with torch.no_grad():
            running_mean.lerp_(mean, rate)
            running_var.lerp_(variance * count / (count - 1).clamp(min=1), rate)
        return ((x - mean) * torch.rsqrt(variance + self.eps) * weight + bias).to(input.dtype)

    def scale_and_shift(self) -> tuple[Tensor, Tensor]:
        """What it does in evaluation mode: `x * scale + shift`."""
        scale = self.weight * torch.rsqrt(self.running_var + self.eps)
        return scale, self.bias - self.running_mean * scale


def normed(x: Tensor, norm: BatchNorm | None) -> Tensor:
    y: Tensor = x if norm is None else norm(x)
    return y


class InputNorm(nn.BatchNorm1d):
    """Over each node's each channel, as in ST-GCN. Invalid nodes are left out, and become zero."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, nodes: int, channels: int) -> None:
        super().__init__(nodes * channels)
        self.shape = (nodes, 1, channels)

    def forward(self, scale: Scale) -> Scale:  # type: ignore[override]
        valid = scale.valid[..., None]
        x = torch.where(valid, scale.x, 0)
        mean, variance = self.running_mean.view(self.shape), self.running_var.view(self.shape)
        if self.training:
            mean, variance = self._measure(x, valid)
        gain = self.weight.view(self.shape) * torch.rsqrt(variance + self.eps)
        return scale.strided(torch.addcmul(self.bias.view(self.shape), x - mean, gain) * valid)

    def _measure(self, x: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        count = valid.sum((0, 2))[:, None]  # [nodes, 1, 1]
        mean = x.sum((0, 2))[:, None] / count.clamp(min=1)
        squares = ((x - mean) * valid).square().sum((0, 2))[:, None]
        with torch.no_grad():
            rate = (count > 1) * (self.momentum or 0.1)  # A node that was not seen keeps its own.
            self.running_mean.view(self.shape).lerp_(mean, rate)
            self.running_var.view(self.shape).lerp_(squares / (count - 1).clamp(min=1), rate)
        return mean, squares / count.clamp(min=1)
