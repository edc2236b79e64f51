"""Consistency training: an averaged teacher labels clips that the student sees distorted."""

import copy
import math
from typing import Annotated, Any

import msgspec
import torch
from torch import Tensor

from stgraph.graph.transfer import send
from stgraph.plugin.settings import Fraction, NonNegative, Positive
from stgraph.training import StageSpec, Step
from stgraph.training.feed import build_augmentations
from stgraph_basics.guessing import balance_scores, spread_scores
from stgraph_basics.stages import Supervised

_RAMP = 0.2  # The share of the stage over which the teacher's labels come to full weight.
_SURVEYED, _SURVEYED_A_CLASS = 2000, 32  # Clips that the teacher labels together: the larger.
_SURVEYED_A_STEP = 40  # Sets the steps for which those labels serve.
_CLIPS_AT_ONCE = 64


class Consistency(Supervised):
    """Cross-entropy on the labels, and on an averaged teacher's confident guesses for the rest.

    The teacher labels many clips together, in rounds: similar clips then agree, and the easy and
    the common classes do not take over.
    """

    shares: Tensor
    guesses: Tensor
    confidence: Tensor

    def __init__(
        self,
        spec: StageSpec,
        *,
        ratio: Positive = 1.0,
        weight: NonNegative = 1.0,
        start: Fraction = 0.3,
        threshold: Fraction = 0.8,
        neighbours: Annotated[int, msgspec.Meta(ge=0)] = 4,
        reach: NonNegative = 1.0,
        decay: Fraction = 0.95,
        decoder_weight: NonNegative = 0.1,
        smoothing: Fraction = 0.0,
        mirror: Fraction = 0.0,
        strong: dict[str, dict[str, Any]] | None = None,
    ) -> None:
        """For the first `start` of the stage, it trains on the labels alone. After that it draws
        `ratio` clips for each labelled one, and adds the `strong` augmentations.
        """
        super().__init__(spec, decoder_weight=decoder_weight, smoothing=smoothing, mirror=mirror)
        self.ratio, self.weight, self.threshold = ratio, weight, threshold
        self.start, self.decay, self.neighbours, self.reach = start, decay, neighbours, reach
        self.strong = build_augmentations(strong or {}, spec.model.spec.form.layout)
        self.teacher = copy.deepcopy(spec.model).requires_grad_(False)
        surveyed = max(_SURVEYED, _SURVEYED_A_CLASS * len(spec.label_counts))
        self.interval = surveyed // _SURVEYED_A_STEP
        self.register_buffer("shares", spec.label_counts / spec.label_counts.sum())
        self.register_buffer("guesses", torch.zeros(surveyed, dtype=torch.long))
        self.register_buffer("confidence", torch.zeros(surveyed))

    def forward(self, step: Step) -> dict[str, Tensor]:
        if self._taught(step) < 0:  # An untaught teacher's mistakes would be learned for good.
            values = super().forward(step)
            return {
                **values,
                **dict.fromkeys(("consistency", "confident"), 0 * values["loss"].detach()),
            }
        surveyed, count = self._survey(step), max(1, round(self.ratio * len(step)))
        drawn = torch.randint(len(surveyed), (count,), generator=step.generator)
        both = step.join(surveyed.take(drawn.numpy()))
        votes, values = self.classify(both, both.augment(both.poses(self.horizon), self.strong))
        known, unknown = votes.split([len(step), count])
        values = self.score(known, step.labels, values)
        drawn = send(drawn, votes.device)
        sure = self.confidence[drawn] >= self.threshold
        consistency = (self.cross_entropy(unknown, self.guesses[drawn]) * sure).mean()
        return {
            **values,
            "loss": values["loss"]
            + self.weight * min(1, (step.progress - self.start) / _RAMP) * consistency,
            "consistency": consistency,
            "confident": sure.float().mean(),
        }

    @torch.no_grad()
    def before_step(self, step: Step) -> None:
        if self._taught(step) < 0 or self._taught(step) % self.interval:
            return
        teacher, clips = self.teacher.eval(), self._survey(step)
        batches = (
            clips.take(slice(first, first + _CLIPS_AT_ONCE)).plain()
            for first in range(0, len(clips), _CLIPS_AT_ONCE)
        )
        pooled = torch.cat([teacher.pool(teacher.encode(teacher.graph_of(b))) for b in batches])
        scores = teacher.classifier(pooled).softmax(1)
        scores = spread_scores(scores, pooled.flatten(1), clips.labels, self.neighbours)
        scores = balance_scores(scores, clips.labels, self.shares, self.reach)
        self.confidence[: len(clips)], self.guesses[: len(clips)] = scores.max(1)

    @torch.no_grad()
    def after_step(self, step: Step) -> None:
        ours, theirs = (
            [tensor for tensor in (*m.parameters(), *m.buffers()) if tensor.is_floating_point()]
            for m in (self.teacher, self.model)
        )
        torch._foreach_lerp_(ours, theirs, 1 - self.decay)

    def _taught(self, step: Step) -> int:
        """Steps since the teacher's first round; negative before it."""
        return step.number - math.ceil(self.start * step.total)

    def _survey(self, step: Step) -> Step:
        return step.survey(len(self.guesses), self._taught(step) // self.interval)
