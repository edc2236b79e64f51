"""The training clips as stages see them: only those they may use, and only the kept labels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import torch

from stgraph.data import Augmentation
from stgraph.data.sampler import Sampler
from stgraph.data.splits import Indices
from stgraph.plugin import default_registry
from stgraph.skeleton import Layout
from stgraph.training.settings import StageSettings

Pool: TypeAlias = Literal["labelled", "all"]
UNLABELLED = -1


@dataclass(frozen=True)
class Feed:
    """`clips` index the sampler's; `labels` go with them, and are -1 where hidden or unknown."""

    sampler: Sampler
    clips: Indices
    labels: Indices
    augmentations: Sequence[Augmentation]
    crop: float
    warp: float = 0.0

    def pool(self, pool: Pool) -> Indices:
        """Positions in `clips`."""
        return np.flatnonzero((self.labels != UNLABELLED) | (pool == "all"))

    def epoch_shape(self, pool: Pool, settings: StageSettings, ranks: int) -> tuple[int, int]:
        """Steps, and clips a step. Each rank gets at least one."""
        draws = len(self.pool(pool)) * settings.repeats
        size = max(min(settings.batch_size, draws), ranks)
        return math.ceil(draws / size), size

    def epoch(
        self, pool: Pool, settings: StageSettings, ranks: int, generator: torch.Generator
    ) -> Indices:
        """Positions [steps, clips]. The last step is filled up from one more pass."""
        positions, shape = self.pool(pool), self.epoch_shape(pool, settings, ranks)
        count = math.prod(shape)
        if settings.balance and pool == "labelled":
            labels = self.labels[positions]
            weights = torch.from_numpy(np.bincount(labels)[labels] ** -float(settings.balance))
            # Evenly spaced draws along the weights: each clip comes up as often as it is due.
            offset = torch.rand(1, generator=generator)
            marks = (torch.arange(count, dtype=torch.double) + offset) / count * weights.sum()
            drawn = torch.searchsorted(weights.cumsum(0), marks).clamp(max=len(positions) - 1)
            order = drawn[torch.randperm(count, generator=generator)]
        else:
            passes = range(math.ceil(count / len(positions)))
            order = torch.cat([torch.randperm(len(positions), generator=generator) for _ in passes])
        chosen = positions[order[:count].numpy()]
        # Dealt out by their persons, so that all steps and all ranks have about as many.
        persons = self.sampler.clips.extents["persons"][self.clips[chosen]]
        dealt: Indices = chosen[persons.argsort(kind="stable")]
        return dealt.reshape(shape, order="F")


def build_augmentations(
    settings: Mapping[str, Mapping[str, Any]], layout: Layout
) -> list[Augmentation]:
    """The registered augmentations of those names, in order."""
    registry = default_registry()
    return [registry.get("augmentation", name).build(layout, **v) for name, v in settings.items()]
