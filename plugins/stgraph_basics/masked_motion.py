"""Masked motion prediction, after MAMP (Mao et al., ICCV 2023)."""

import math

import torch
from torch import nn
from torch.nn import functional

from stgraph.data import Poses, uniform
from stgraph.graph import DenseGraph
from stgraph.nn import Conv, Decoder, Features, HeadSpec, Prediction
from stgraph.plugin.settings import Count, Fraction


class MaskedMotionDecoder(Decoder):
    """Hide a `share` of the joints for `span` frames at a time, and predict how they moved."""

    baseline = "standing still"

    def __init__(self, spec: HeadSpec, *, share: Fraction = 0.6, span: Count = 4) -> None:
        super().__init__()
        self.share, self.span, self.stride = share, span, spec.stride
        self.head = nn.Sequential(
            Conv(spec.channels * spec.num_scales, spec.channels),
            nn.ReLU(),
            Conv(spec.channels, spec.stride * spec.dimensions),
        )

    def hide(self, poses: Poses, generator: torch.Generator) -> tuple[Poses, Poses]:
        points, valid = poses.points, poses.valid
        clips, persons, frames, joints = valid.shape
        draws = uniform(points, generator, clips, persons, math.ceil(frames / self.span), joints)
        shown = (draws.abs() >= self.share).repeat_interleave(self.span, 2)[:, :, :frames]
        # Per span rather than per frame, so that the errors are as large as those of poses.
        motion = functional.pad(points.diff(dim=2) * self.span, (0, 0, 0, 0, 0, 1))
        moved = functional.pad(valid[:, :, 1:] & valid[:, :, :-1], (0, 0, 0, 1))
        return poses._replace(valid=valid & shown), poses._replace(points=motion, valid=moved)

    def forward(self, features: Features, graph: DenseGraph) -> Prediction:
        steps = self.head(torch.cat(features.scales, -1))
        frames = graph.joint.x.shape[2]
        values = steps.unflatten(-1, (self.stride, -1)).flatten(2, 3)[:, :, :frames].transpose(1, 2)
        return Prediction(values, torch.zeros_like(values), ~graph.joint.valid.transpose(1, 2))
