"""Ways of doing less work on a CPU. Compilers and exporters get the plain operators instead."""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from stgraph.nn.norm import channels_first, channels_last
from stgraph.nn.products import idle_dilation, product

_SPARSE_SHARE = 0.12  # Of non-zeros in a matrix, below which summing rows beats a product.
_TRANSFORM_COST = 3  # Of a multiplication in a thin product, against one in a convolution.
_WIDE, _LARGE = 64, 400_000  # Channels and values from which subsets go backward one by one.


def mix_rows(
    matrix: Tensor, x: Tensor, skip_zeros: bool = True, onto: Tensor | None = None
) -> Tensor:
    """[1 or persons, targets, sources] times [persons, sources, values], added `onto` a sum."""
    persons, sources = x.shape[:2]
    if not skip_zeros or len(matrix) > 1 or matrix.count_nonzero() > _SPARSE_SHARE * matrix.numel():
        return product(matrix, x) if onto is None else onto.add_(product(matrix, x))
    target, source = matrix[0].nonzero().T
    rows = (source + sources * torch.arange(persons)[:, None]).flatten()
    counts = target.bincount(minlength=matrix.shape[1]).repeat(persons)
    weights = matrix[0, target, source].repeat(persons)
    mixed = functional.embedding_bag(
        rows, x.flatten(0, 1), counts.cumsum(0) - counts, mode="sum", per_sample_weights=weights
    ).view(persons, -1, x.shape[2])
    return mixed if onto is None else onto.add_(mixed)


class GraphProduct(torch.autograd.Function):
    """`GraphConv`'s arithmetic. The gathered neighbours, three times the size of `x`, are made
    again for the backward pass rather than kept.

    Shapes:
        subsets: [1 or persons, subsets, nodes, nodes]; x: [persons, nodes, frames, in]
        weight: [out, in, subsets, 1]; bias: [1 or persons, nodes, out]
    """

    @staticmethod
    def forward(
        ctx: Any, subsets: Tensor, x: Tensor, weight: Tensor, bias: Tensor, zeros_learn: bool
    ) -> Tensor:
        """`zeros_learn` says that the subsets' zeros need gradients too."""
        ctx.save_for_backward(subsets, x, weight)
        ctx.zeros_learn = zeros_learn
        gathered = mix_rows(subsets.detach().flatten(1, 2), x.detach().flatten(2))
        y = channels_last(convolve(as_image(gathered, x.shape), weight))
        return y.reshape(*x.shape[:3], -1).add_(bias[:, :, None]).detach()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        subsets, x, weight = (saved.detach() for saved in ctx.saved_tensors)
        rows, image = x.flatten(2), as_image(grad.contiguous(), grad.shape)
        by_subsets, by_x, by_weight = torch.zeros_like(subsets), None, torch.empty_like(weight)
        count = subsets.shape[1]
        together = 1 if x.shape[3] >= _WIDE and x.numel() >= _LARGE else count
        for some in (slice(first, first + together) for first in range(0, count, together)):
            matrix = subsets[:, some].flatten(1, 2)
            with torch.enable_grad():
                learned = matrix.detach().requires_grad_()
                gathered = mix_rows(learned, rows, skip_zeros=not ctx.zeros_learn)
            by_gathered, by_weight[:, :, some] = _convolve_backward(
                image, as_image(gathered, x.shape), weight[:, :, some]
            )
            by_gathered = channels_last(by_gathered).reshape(gathered.shape)
            if ctx.needs_input_grad[0]:
                (by_matrix,) = torch.autograd.grad(gathered, learned, by_gathered)
                by_subsets[:, some] = by_matrix.unflatten(1, (together, -1))
            if ctx.needs_input_grad[1]:
                by_x = mix_rows(matrix.mT, by_gathered, onto=by_x)
        by_x = None if by_x is None else by_x.view(x.shape)
        return by_subsets, by_x, by_weight, grad.sum(2), None  # Autograd sums over any persons.


def convolve(image: Tensor, weight: Tensor, bias: Tensor | None = None, groups: int = 1) -> Tensor:
    """`conv2d` with no stride or padding."""
    return functional.conv2d(image, weight, bias, 1, 0, idle_dilation(image, weight), groups)


def _convolve_backward(grad: Tensor, image: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    # No bias; stride, padding and dilation; not transposed, no output padding, one group.
    plain = None, (1, 1), (0, 0), idle_dilation(image, weight), False, (0, 0), 1
    by_image, by_weight, _ = torch.ops.aten.convolution_backward(
        grad, image, weight, *plain, (True, True, False)
    )
    return by_image, by_weight


def as_image(values: Tensor, shape: torch.Size) -> Tensor:
    """One or more subsets of that `shape` as [persons, channels, subsets, nodes * frames]."""
    persons, nodes, frames, channels = shape
    return channels_first(values.reshape(persons, -1, nodes * frames, channels))


def spectral_pays(x: Tensor, weight: Tensor, stride: int) -> bool:
    """Whether `spectral_conv` needs clearly fewer multiplications than a direct convolution."""
    (out, channels, _, kernel), frames = weight.shape, x.shape[2]
    products, steps = 1.5 * (frames + kernel // 2), math.ceil(frames / stride)
    transforms = frames * channels + steps * out
    weights = 4 * kernel * channels * out / (x.shape[0] * x.shape[1])  # Bound by memory.
    cost = products * (channels * out + _TRANSFORM_COST * (transforms + weights))
    return cost < 0.75 * kernel * steps * channels * out


def spectral_weight(weight: Tensor, frames: int) -> Tensor:
    """[out, in, 1, kernel] as the weight of a grouped pointwise convolution, a group a product."""
    taps = _bases(frames, weight.shape[3])[1]
    spectrum = taps @ weight[:, :, 0].permute(2, 0, 1).flatten(1)
    return spectrum.view(-1, weight.shape[1], 1, 1)


def spectral_conv(x: Tensor, spectrum: Tensor, bias: Tensor, kernel: int, stride: int) -> Tensor:
    """A zero-padded convolution along time: a real DFT, products by frequency, its inverse."""
    persons, nodes, frames, _ = x.shape
    forward, _, inverse = _bases(frames, kernel)
    rows = persons * nodes
    waves = product(forward[None], x.flatten(0, 1)).view(1, persons, nodes, -1)
    # The first product is the constant wave, and so can carry the bias.
    offset = functional.pad(bias / inverse[0, 0], (0, len(spectrum) - len(bias)))
    products = convolve(channels_first(waves), spectrum, offset, groups=len(forward))
    by_product = channels_last(products).reshape(rows, len(forward), -1)
    y = product(inverse[None, ::stride].contiguous(), by_product)
    return y.view(persons, nodes, *y.shape[1:])


@cache
@torch.inference_mode(False)
def _bases(frames: int, kernel: int) -> tuple[Tensor, Tensor, Tensor]:
    """Matrices [products, frames], [products, kernel] and [frames, products].

    The period leaves room for half a kernel, so nothing wraps round. A complex product takes three
    real ones: (a + ib)(c + id) has k1 = (a + b)c, k2 = a(d - c), k3 = b(c + d), and is
    (k1 - k3) + i(k1 + k2).
    """
    period = frames + kernel // 2
    time, lag = torch.arange(frames).double(), kernel // 2 - torch.arange(kernel).double()
    signal: list[Tensor] = []
    taps: list[Tensor] = []
    inverse: list[Tensor] = []
    for frequency in range(period // 2 + 1):
        angle = 2 * math.pi * frequency / period
        a, b = (angle * time).cos(), -(angle * time).sin()
        c, d = (angle * lag).cos(), -(angle * lag).sin()
        if frequency == 0 or 2 * frequency == period:  # These two are real.
            signal, taps, inverse = [*signal, a], [*taps, c], [*inverse, a / period]
        else:
            signal += [a + b, a, b]
            taps += [c, d - c, c + d]
            inverse += [2 * (a + b) / period, 2 * b / period, -2 * a / period]
    return torch.stack(signal).float(), torch.stack(taps).float(), torch.stack(inverse, 1).float()
