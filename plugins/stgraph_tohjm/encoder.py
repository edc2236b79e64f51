"""The multiscale encoder: scale-information fusion modules, then the scale transform."""

import math
from itertools import pairwise
from typing import Annotated

import msgspec
from torch import Tensor, nn

from stgraph.graph import SCALES, DenseGraph, Nodes, Scale
from stgraph.nn import Encoder, EncoderSpec, Features, Heatmap, InputNorm
from stgraph.plugin.settings import Count
from stgraph_basics.stack import Blocks, Widths, choose_strides
from stgraph_tohjm.fusion import CrossScaleAttention
from stgraph_tohjm.transform import ScaleTransform


class Sifm(nn.Module):
    """Single-scale blocks on each scale, then one exchange between adjacent scales."""

    def __init__(self, blocks: list[Blocks], nodes: list[Nodes], width: int, hidden: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(blocks)
        self.fusions = nn.ModuleList(
            CrossScaleAttention(len(fine), len(coarse), width, hidden)
            for fine, coarse in pairwise(nodes)
        )

    def forward(self, scales: list[Scale], bridges: list[tuple[Tensor, Tensor]]) -> list[Scale]:
        scales = [blocks(scale) for blocks, scale in zip(self.blocks, scales, strict=True)]
        fused = [scale.x for scale in scales]
        for fine, fusion in enumerate(self.fusions):  # Every message is of unfused features.
            to_fine, to_coarse = fusion(scales[fine], scales[fine + 1], *bridges[fine])
            fused[fine], fused[fine + 1] = fused[fine] + to_fine, fused[fine + 1] + to_coarse
        return [scale.strided(x) for scale, x in zip(scales, fused, strict=True)]


class MultiscaleEncoder(Encoder):
    """MSstgcn: joints, bones and parts, with one fusion module for each of `widths`."""

    def __init__(
        self,
        spec: EncoderSpec,
        *,
        widths: Widths = (64, 64, 128, 256),
        strides: Widths | None = None,
        blocks: Count = 3,
        scales: Annotated[int, msgspec.Meta(ge=1, le=3)] = 3,
        hidden: Count = 64,
    ) -> None:
        super().__init__()
        steps = choose_strides(widths, strides)
        self.reads, self.num_scales = SCALES[:scales], scales
        self.out_channels, self.stride = widths[-1], math.prod(steps)
        nodes = [spec.topology.nodes[scale] for scale in self.reads]
        self.names = [scale.names for scale in nodes]
        self.norms = nn.ModuleList(InputNorm(len(scale), spec.in_channels) for scale in nodes)
        self.sifms = nn.ModuleList()
        for index, (before, width) in enumerate(pairwise([spec.in_channels, *widths])):
            channels, pace = [before, *[width] * blocks], [steps[index], *[1] * (blocks - 1)]
            series = [Blocks(spec, scale, channels, pace, first=not index) for scale in nodes]
            self.sifms.append(Sifm(series, nodes, width, hidden))
        self.transforms = nn.ModuleList(
            ScaleTransform(len(scale), len(nodes[0]), widths[-1], hidden) for scale in nodes[1:]
        )

    def forward(self, graph: DenseGraph) -> Features:
        scales = [norm(scale) for norm, scale in zip(self.norms, graph, strict=False)]
        bridges = [
            (graph.joint_to_bone, graph.bone_to_joint),
            (graph.bone_to_part, graph.part_to_bone),
        ]
        for sifm in self.sifms:
            scales = sifm(scales, bridges)
        members = (graph.bone_to_joint, graph.bone_to_joint @ graph.part_to_bone)
        coarse = zip(self.transforms, scales[1:], members, strict=False)
        on_joints = [transform(scale.x, owners) for transform, scale, owners in coarse]
        return Features((scales[0].x, *on_joints), scales[0].valid)

    def explain(self, graph: DenseGraph) -> list[Heatmap]:
        """The last module's attention between the scales, averaged over the persons."""
        matrices: list[Tensor] = []
        hooks = [
            fusion.register_forward_pre_hook(
                lambda m, inputs: matrices.extend(m.attention(*inputs))
            )
            for fusion in self.sifms[-1].get_submodule("fusions").children()
        ]
        self(graph)
        for hook in hooks:
            hook.remove()
        pairs = [(0, 1), (1, 0), (1, 2), (2, 1)]
        return [
            Heatmap(
                f"Attention of each {SCALES[target]} (row) to the {SCALES[source]}s",
                self.names[target],
                self.names[source],
                matrix.mean(0),
            )
            for (target, source), matrix in zip(pairs, matrices, strict=False)
        ]
