"""The whole body as one node: its description in each frame, and a network along time."""

from collections.abc import Sequence
from itertools import combinations, product

import torch
from torch import Tensor, nn

from stgraph.graph import Nodes, Scale
from stgraph.nn import Conv, InputNorm, activate, masked_mean
from stgraph.nn.measure import Measure

# Pairs grow with the square, so larger layouts are sampled.
_MOST_SPANNED_JOINTS, _MOST_REACHING_JOINTS = 25, 10
_SHORTEST = 1e-3
_MOST_DEVIATIONS = 2.5  # A tracker's glitches lie further out, and would drown the rest.


class BodyDescription(nn.Module):
    """Joints, directions of bones, distances between joints, and how each changes, normalised.

    With `partners`, also the distances from the centre and the ends of the limbs to those of the
    others in the clip. Whatever needs a missing joint is zero.

    Shapes:
        joints.x: [persons, joints, frames, dimensions or more]; clip: [persons]
        returns: [persons, 1, frames, channels]
    """

    bones: Tensor
    spans: Tensor
    reaches: Tensor

    def __init__(self, joints: Nodes, dimensions: int, partners: bool = False) -> None:
        super().__init__()
        bones = list(enumerate(joints.parents))
        spans = list(combinations(_sample(range(len(joints)), _MOST_SPANNED_JOINTS), 2))
        ends = [joint for joint, parent in bones if joint == parent or joint not in joints.parents]
        reaches = list(product(_sample(ends, _MOST_REACHING_JOINTS), repeat=2)) if partners else []
        for name, pairs in (("bones", bones), ("spans", spans), ("reaches", reaches)):
            self.register_buffer(name, torch.tensor(pairs).long().view(-1, 2), persistent=False)
        self.dimensions = dimensions
        self.channels = (4 * len(joints) + 1) * dimensions + 2 * len(spans) + len(reaches)
        self.norm = InputNorm(self.channels, 1)

    def forward(self, joints: Scale, clip: Tensor) -> Tensor:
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
        distances = Measure(_lengths(spans.values), spans.known)
        measures = [
            directions,
            distances,
            *(measure.motion(3) for measure in (points, directions, distances)),
            Measure(about_mean, points.known),
            Measure(place, points.known.any(2, keepdim=True)),
        ]
        if len(self.reaches):
            ours, theirs = self.reaches.unbind(1)
            reaches = points.take(2, ours).minus(points.of_partners(clip).take(2, theirs))
            measures.append(Measure(_lengths(reaches.values), reaches.known))
        values = torch.cat([value.flatten(1, 2) for value, _ in measures], 1)
        known = torch.cat([mask.expand_as(value).flatten(1, 2) for value, mask in measures], 1)
        described: Tensor = self.norm(Scale(values[..., None], known, joints.links)).x
        return described.transpose(1, 3).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS).contiguous()


def _sample(joints: Sequence[int], most: int) -> list[int]:
    places = torch.linspace(0, len(joints) - 1, most).round().long().unique()
    return [joints[place] for place in places.tolist()]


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
