"""A batch of sampled clips as tensors, and the contract of an augmentation."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch_geometric.data import Batch

from stgraph.graph import DenseGraph, Scale, Topology, batch_from_tensors
from stgraph.graph.builders import present_slots, scale_features
from stgraph.graph.dense import coordinate_mask, vouch_for_edges
from stgraph.graph.transfer import send


class Poses(NamedTuple):
    """Clips of equal frames, with y up. Only `valid` says what is there: zeros mean nothing.

    Shapes:
        points: [clips, persons, frames, joints, 2 or 3]
        confidence, valid: [clips, persons, frames, joints]
        length: [clips], the observed frames before padding
        present: [persons in all], the flat indices of the slots that hold someone, if known
    """

    points: Tensor
    confidence: Tensor | None
    valid: Tensor
    length: Tensor
    present: Tensor | None = None

    def frames(self, start: int | None, stop: int | None) -> "Poses":
        confidence = None if self.confidence is None else self.confidence[:, :, start:stop]
        valid = self.valid[:, :, start:stop]
        return self._replace(
            points=self.points[:, :, start:stop], confidence=confidence, valid=valid
        )

    def occupied(self) -> Tensor:
        """`present`, looked up if it is not known."""
        return present_slots(self.valid.flatten(0, 1)) if self.present is None else self.present

    def graph(self, topology: Topology, slots: int | None = None) -> Batch:
        """The batch of graphs. `slots` is how many persons each clip counts as padded to."""
        clips, persons = self.valid.shape[:2]
        graph = batch_from_tensors(
            *self._by_slot(),
            self.length.new_full((clips,), persons),
            topology,
            self.length,
            self.present,
        )
        vouch_for_edges(graph, topology)
        if slots is not None:
            graph.num_slots = graph.num_persons.clamp(min=slots)
        return graph

    def dense(self, topology: Topology, slots: int | None = None) -> DenseGraph:
        """What `lower` makes of `graph`, without the cost of PyG's edges and bookkeeping."""
        (clips, persons), (points, confidence, valid) = self.valid.shape[:2], self._by_slot()
        present = self.occupied()
        features = scale_features(points, confidence, valid, present, topology).values()
        links, between = topology.matrices[:3], topology.matrices[3:]
        scales = [Scale(*pair, matrix) for pair, matrix in zip(features, links, strict=True)]
        clip, counts = present // persons, present.new_full((clips,), persons)
        if slots is not None:
            counts = torch.zeros_like(counts).index_add(0, clip, torch.ones_like(clip))
            counts = counts.clamp(min=slots)
        is_coordinate = coordinate_mask(scales[0].x.shape[-1], confidence is not None, clip.device)
        return DenseGraph._make([*scales, *between, clip, counts, self.length, is_coordinate])

    def _by_slot(self) -> tuple[Tensor, Tensor | None, Tensor]:
        confidence = None if self.confidence is None else self.confidence.flatten(0, 1)
        return self.points.flatten(0, 1), confidence, self.valid.flatten(0, 1)


# Returns new tensors, and draws all its randomness from the generator, which is on the CPU.
Augmentation: TypeAlias = Callable[[Poses, torch.Generator], Poses]


def uniform(like: Tensor, generator: torch.Generator, *shape: int) -> Tensor:
    """Draws from -1 to 1, on the device of `like`."""
    return send(torch.rand(shape, generator=generator) * 2 - 1, like.device)
