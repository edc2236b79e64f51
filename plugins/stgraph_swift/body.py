"""The whole body as one node: its description in each frame, and a network along time."""

from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor, nn
from torch.nn import functional

from stgraph.graph import Nodes, Scale
from stgraph.nn import Conv, InputNorm, activate, masked_mean

_MOST_SPANNED_JOINTS = 25  # Their pairs grow with the square, so larger layouts are sampled.
_SHORTEST = 1e-3
# Values [persons, dimensions, items, frames], and where they are known [persons, items, frames].
Measure = tuple[Tensor, Tensor]


class BodyDescription(nn.Module):
    """Directions of bones, motions, distances between joints and the body's place, normalised.

    Whatever needs a missing joint is zero.

    Shapes:
        joints.x: [persons, joints, frames, dimensions or more]
        returns: [persons, 1, frames, channels]
    """

    bones: Tensor
    spans: Tensor

    def __init__(self, joints: Nodes, dimensions: int) -> None:
        super().__init__()
        spanned = torch.linspace(0, len(joints) - 1, _MOST_SPANNED_JOINTS).round().long().unique()
        bones, spans = list(enumerate(joints.parents)), list(combinations(spanned.tolist(), 2))
        for name, pairs in (("bones", bones), ("spans", spans)):
            self.register_buffer(name, torch.tensor(pairs).long().view(-1, 2), persistent=False)
        self.dimensions = dimensions
        self.channels = (4 * len(joints) + 1) * dimensions + len(spans)
        self.norm = InputNorm(self.channels, 1)

    def forward(self, joints: Scale) -> Tensor:
        valid = joints.valid
        x = torch.where(valid[..., None], joints.x[..., : self.dimensions], 0)
        place = masked_mean(x.transpose(1, 2), valid.mT)[:, None].movedim(3, 1)
        about_mean = (x - masked_mean(x, valid)[:, :, None]).movedim(3, 1)
        points = x.movedim(3, 1).contiguous(), valid
        bones, whole = _differences(points, self.bones)
        spans, spanned = _differences(points, self.spans)
        directions = bones / _lengths(bones), whole
        measures = [
            directions,
            _motion(directions),
            _motion(points),
            (about_mean, valid),
            (place, valid.any(1, keepdim=True)),
            (_lengths(spans), spanned),
        ]
        values = torch.cat([value.flatten(1, 2) for value, _ in measures], 1)
        known = torch.cat([mask.repeat(1, value.shape[1], 1) for value, mask in measures], 1)
        described: Tensor = self.norm(Scale(values[..., None], known, joints.links)).x
        return described.transpose(1, 3).contiguous()


def _differences(points: Measure, pairs: Tensor) -> Measure:
    (first, first_known), (second, second_known) = (
        [tensor.index_select(-2, joints) for tensor in points] for joints in pairs.unbind(1)
    )
    return first - second, first_known & second_known


def _lengths(vectors: Tensor) -> Tensor:
    return vectors.square().sum(1, keepdim=True).clamp(min=_SHORTEST**2).sqrt()


def _motion(measure: Measure) -> Measure:
    values, known = measure
    change, both = values[..., 1:] - values[..., :-1], known[..., 1:] & known[..., :-1]
    return functional.pad(change, (0, 1)), torch.cat([both, torch.zeros_like(known[..., :1])], -1)


class BodyTower(nn.Module):
    """Convolutions along time: a pair for each of `strides`, the second with a residual.

    Shapes:
        x: [persons, 1, frames, in_channels]
        returns: [persons, 1, steps, out_channels]
    """

    def __init__(self, in_channels: int, out_channels: int, strides: Sequence[int]) -> None:
        super().__init__()
        inner = max(out_channels * 3 // 4, 1)
        widths = [*[inner] * (len(strides) - 1), out_channels]
        self.embed = Conv(in_channels, inner, norm=True)
        self.steps = nn.ModuleList(
            Conv(inner, width, 3, stride, norm=True)
            for width, stride in zip(widths, strides, strict=True)
        )
        self.refinements = nn.ModuleList(Conv(width, width, 3, norm=True) for width in widths)

    def forward(self, x: Tensor) -> Tensor:
        x = activate(self.embed(x))
        for step, refine in zip(self.steps, self.refinements, strict=True):
            x = activate(step(x))
            x = activate(refine(x), x)
        return x
