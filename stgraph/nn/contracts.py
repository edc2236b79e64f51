"""What each kind of network component is given, and what it must return."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor, nn

from stgraph.data import Poses
from stgraph.graph import SCALES, DenseGraph, Nodes, Scale, Topology
from stgraph.plugin import Choice
from stgraph.skeleton import Layout


@dataclass(frozen=True)
class BlockSpec:
    nodes: Nodes
    in_channels: int
    out_channels: int
    stride: int = 1
    first: bool = False  # It opens the network, and so takes no residual and no dropout.


class Backbone(nn.Module):
    """One scale's spatial-temporal block.

    Shapes:
        scale.x: [persons, nodes, frames, in_channels]
        returns: [persons, nodes, ceil(frames / stride), out_channels]
    """

    # True for a block that learns how its nodes are joined, and does not read `scale.links`.
    learns_topology = False

    def forward(self, scale: Scale) -> Tensor:
        raise NotImplementedError


@dataclass(frozen=True)
class EncoderSpec:
    topology: Topology
    in_channels: int
    dimensions: int  # The first so many channels are the first stream's coordinates.
    backbone: Callable[[BlockSpec], Backbone]


class Features(NamedTuple):
    """An encoder's output: one sequence on the joints for each scale, finest first.

    Shapes:
        scales: each [persons, joints, steps, channels]
        valid: [persons, joints, steps]
    """

    scales: tuple[Tensor, ...]
    valid: Tensor


class Heatmap(NamedTuple):
    """A matrix [rows, columns] for a run's report."""

    title: str
    rows: tuple[str, ...]
    columns: tuple[str, ...]
    values: Tensor


class Encoder(nn.Module):
    """Graph to features. It sets `out_channels`, and whichever of the rest differ."""

    out_channels: int
    num_scales = 1  # How many sequences it returns.
    stride = 1  # Input frames for each step of its output.
    reads: tuple[str, ...] = SCALES  # The scales whose `x` it uses.
    takes_hetero_data = False  # True to be given the `HeteroData` in place of a `DenseGraph`.

    def forward(self, graph: Any) -> Features:
        raise NotImplementedError

    def explain(self, graph: DenseGraph) -> list[Heatmap]:
        """What it has learned, as seen on some test clips."""
        return []


@dataclass(frozen=True)
class HeadSpec:
    topology: Topology
    channels: int
    num_scales: int
    stride: int
    dimensions: int
    num_classes: int


class Classifier(nn.Module):
    """Pooled features [items, scales, channels] to logits [items, classes]."""

    def forward(self, pooled: Tensor) -> Tensor:
        raise NotImplementedError

    def votes(self, pooled: Tensor) -> Tensor:
        """Logits [items, classes, voters]. Training scores each voter of an ensemble on its own."""
        logits: Tensor = self(pooled)
        return logits[..., None]

    def tally(self, votes: Tensor) -> Tensor:
        """The logits that `forward` makes of those votes."""
        return votes.mean(-1)


class Prediction(NamedTuple):
    """A decoder's answer, beside the one that needs no network.

    Shapes:
        values, baseline: [persons, frames, joints, dimensions]
        valid: [persons, frames, joints], where an answer could be given
    """

    values: Tensor
    baseline: Tensor
    valid: Tensor


class Decoder(nn.Module):
    """A self-supervised head: it hides something from the encoder, and predicts it."""

    horizon = 0  # How many future frames it wants at the end of its poses.
    baseline = "a guess without the network"  # What `Prediction.baseline` is, in words.

    def hide(self, poses: Poses, generator: torch.Generator) -> tuple[Poses, Poses]:
        """What the encoder may see, and the target. By default: the past, and the future."""
        if not self.horizon:
            return poses, poses
        return poses.frames(None, -self.horizon), poses.frames(-self.horizon, None)

    def forward(self, features: Features, graph: DenseGraph) -> Prediction:
        raise NotImplementedError


# (errors, valid), both [persons, frames, joints], to one number. Invalid errors may be NaN.
Loss: TypeAlias = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Imported:
    """Another toolbox's network, described in our components."""

    layout: Layout
    in_channels: int
    num_classes: int
    encoder: Choice
    backbone: Choice
    classifier: Choice
    state: dict[str, Tensor]  # Under the names that a `Model` of those components has.


# A checkpoint's tensors and the user's layout to a network, or None if it is of another format.
Importer: TypeAlias = Callable[[Mapping[str, Tensor], Layout | None], Imported | None]
