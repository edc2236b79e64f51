"""The whole body as one node: its description in each frame, and a network along time."""

from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor, nn

from stgraph.graph import Nodes, Scale
from stgraph.nn import Conv, InputNorm, activate, masked_mean
from stgraph.nn.measure import Measure

_MOST_SPANNED_JOINTS = 25  # Their pairs grow with the square, so larger layouts are sampled.
_SHORTEST = 1e-3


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
        # Each measure is [persons, dimensions or 1, items, frames].
        points = Measure(x.movedim(3, 1).contiguous(), valid[:, None])
        bones, spans = (
            points.take(2, pairs[:, 0]).minus(points.take(2, pairs[:, 1]))
            for pairs in (self.bones, self.spans)
        )
        directions = bones._replace(values=bones.values / _lengths(bones.values))
        measures = [
            directions,
            directions.motion(3),
            points.motion(3),
            Measure(about_mean, points.known),
            Measure(place, points.known.any(2, keepdim=True)),
            Measure(_lengths(spans.values), spans.known),
        ]
        values = torch.cat([value.flatten(1, 2) for value, _ in measures], 1)
        known = torch.cat([mask.expand_as(value).flatten(1, 2) for value, mask in measures], 1)
        described: Tensor = self.norm(Scale(values[..., None], known, joints.links)).x
        return described.transpose(1, 3).contiguous()


def _lengths(vectors: Tensor) -> Tensor:
    return vectors.square().sum(1, keepdim=True).clamp(min=_SHORTEST**2).sqrt()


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
