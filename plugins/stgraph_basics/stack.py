"""The single-scale encoder."""

import math
from collections.abc import Sequence
from typing import Annotated

import msgspec
from torch import nn

from stgraph import StgraphError
from stgraph.graph import DenseGraph, Nodes, Scale
from stgraph.nn import BlockSpec, Encoder, EncoderSpec, Features, InputNorm
from stgraph.plugin.settings import Count

Widths = Annotated[tuple[Count, ...], msgspec.Meta(min_length=1)]


def choose_strides(widths: Sequence[int], strides: Sequence[int] | None) -> list[int]:
    """By default, frames are halved wherever the width grows."""
    if strides is None:
        return [1 + (new > old) for old, new in zip([widths[0], *widths], widths, strict=False)]
    if len(strides) != len(widths):
        raise StgraphError(f"The encoder has {len(widths)} widths but {len(strides)} strides.")
    return list(strides)


class Blocks(nn.ModuleList):
    """Backbone blocks in series, on one scale."""

    def __init__(
        self,
        spec: EncoderSpec,
        nodes: Nodes,
        channels: Sequence[int],
        strides: Sequence[int],
        first: bool,
    ) -> None:
        """`channels` are the input's, then each block's."""
        super().__init__(
            spec.backbone(
                BlockSpec(nodes, channels[index], channels[index + 1], stride, first and not index)
            )
            for index, stride in enumerate(strides)
        )
        self.strides = list(strides)

    def forward(self, scale: Scale) -> Scale:
        for block, stride in zip(self, self.strides, strict=True):
            scale = scale.strided(block(scale), stride)
        return scale


class StackEncoder(Encoder):
    """Backbone blocks in series, on the joints alone."""

    reads = ("joint",)

    def __init__(
        self,
        spec: EncoderSpec,
        *,
        widths: Widths = (64, 64, 64, 64, 128, 128, 128, 256, 256, 256),
        strides: Widths | None = None,
    ) -> None:
        super().__init__()
        joints, steps = spec.topology.nodes["joint"], choose_strides(widths, strides)
        self.norm = InputNorm(len(joints), spec.in_channels)
        self.blocks = Blocks(spec, joints, [spec.in_channels, *widths], steps, first=True)
        self.out_channels, self.stride = widths[-1], math.prod(steps)

    def forward(self, graph: DenseGraph) -> Features:
        joints = self.blocks(self.norm(graph.joint))
        return Features((joints.x,), joints.valid)
