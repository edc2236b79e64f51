"""The contract of a training stage, and what it is handed at each step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from stgraph.data import Augmentation, Poses
from stgraph.data.splits import Indices
from stgraph.graph.transfer import send
from stgraph.nn import Loss, Model
from stgraph.training.feed import Feed, Pool


@dataclass(frozen=True)
class StageSpec:
    """`label_counts` [classes] is how many labelled clips each class has."""

    model: Model
    loss: Loss | None
    label_counts: Tensor


class Step:
    """One batch of clips. All its randomness comes from `generator`, so a step can be replayed.

    `labels` is [clips], and -1 for a clip without one. It comes after `number` of the stage's
    `total` steps.
    """

    def __init__(
        self, feed: Feed, positions: Indices, generator: torch.Generator, number: int, total: int
    ) -> None:
        self._feed, self._positions = feed, positions
        self.generator, self.number, self.total = generator, number, total
        self.labels = send(torch.from_numpy(feed.labels[positions]), feed.sampler.device)

    def __len__(self) -> int:
        return len(self._positions)

    @property
    def progress(self) -> float:
        """From 0 to 1 in a stage."""
        return self.number / self.total

    def survey(self, count: int, key: int) -> "Step":
        """Up to `count` of all the training clips, labelled or not, and none twice.

        A `key` gives the same clips in every step and on every rank.
        """
        clips = len(self._feed.clips)
        return self._with(np.random.default_rng(key).choice(clips, min(count, clips), False))

    def take(self, indices: Indices | slice) -> "Step":
        """Some of these clips."""
        return self._with(self._positions[indices])

    def join(self, other: "Step") -> "Step":
        """These clips and then the other's, to go through the model together."""
        return self._with(np.concatenate([self._positions, other._positions]))

    def poses(self, horizon: int = 0, crop: float | None = None) -> Poses:
        """A fresh random view of the clips, with the run's warp, augmentations and default `crop`.

        `horizon` more frames follow the observed ones, withheld from the ends of the clips.
        """
        feed = self._feed
        size, place = torch.rand(2, len(self), generator=self.generator).double()
        spare = (1 - (feed.crop if crop is None else crop)) * size
        start, stop = spare * place, 1 - spare * (1 - place)
        warp = None
        if feed.warp:
            warp = feed.warp * (torch.rand(2, len(self), generator=self.generator) * 2 - 1)
        with torch.autocast(feed.sampler.device.type, enabled=False):
            poses = feed.sampler.poses(feed.clips[self._positions], start, stop, horizon, warp)
        return self.augment(poses, feed.augmentations)

    def plain(self) -> Poses:
        """The clips as testing would see them."""
        sampler = self._feed.sampler
        with torch.autocast(sampler.device.type, enabled=False):
            return sampler.poses(self._feed.clips[self._positions])

    def augment(self, poses: Poses, augmentations: Sequence[Augmentation]) -> Poses:
        with torch.autocast(poses.points.device.type, enabled=False):
            for augmentation in augmentations:
                poses = augmentation(poses, self.generator)
        return poses

    def graph(self, poses: Poses) -> Batch:
        return poses.graph(self._feed.sampler.topology)

    def _with(self, positions: Indices) -> "Step":
        return Step(self._feed, positions, self.generator, self.number, self.total)


class Stage(nn.Module):
    """A way of training. `forward` returns `{"loss": ...}`, and any other scalars to be logged.

    The loop trains the model's modules that `trains` names, and the stage's own parameters that
    require a gradient. All of a stage's parameters and buffers are in each checkpoint.
    """

    trains: tuple[str, ...] = ("encoder", "classifier")
    pool: Pool = "labelled"  # The clips that an epoch goes through.

    def __init__(self, spec: StageSpec) -> None:
        super().__init__()
        self.model = spec.model

    def forward(self, step: Step) -> dict[str, Tensor]:
        raise NotImplementedError

    def before_step(self, step: Step) -> None:
        """Called before `forward`, in float32. Rank 0's buffers then go to the other ranks."""

    def after_step(self, step: Step) -> None:
        """Called when the optimiser has stepped."""

    def finish(self) -> None:
        """Called after the last step."""
