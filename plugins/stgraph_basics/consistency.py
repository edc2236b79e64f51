"""Consistency training: an averaged teacher labels clips that the student sees distorted."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from stgraph.plugin.settings import Fraction, NonNegative, Positive
from stgraph.training import StageSpec, Step
from stgraph.training.feed import build_augmentations
from stgraph_basics.stages import Supervised

_PRIOR_MEMORY = 0.98
_RAMP = 0.2  # The share of the stage over which the teacher's labels come to full weight.


class Consistency(Supervised):
    """Cross-entropy on the labels, and on an averaged teacher's confident guesses for the rest.

    The guesses are first reweighted so that each class gets its share of the labelled clips;
    without that, the easy and the common classes take over.
    """

    prior: Tensor
    guessed: Tensor

    def __init__(
        self,
        spec: StageSpec,
        *,
        ratio: Positive = 1.0,
        weight: NonNegative = 1.0,
        start: Fraction = 0.3,
        threshold: Fraction = 0.6,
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
        self.start, self.decay = start, decay
        self.strong = build_augmentations(strong or {}, spec.model.spec.form.layout)
        self.teacher = copy.deepcopy(spec.model).requires_grad_(False)
        self.register_buffer("prior", spec.label_counts / spec.label_counts.sum())
        self.register_buffer("guessed", self.prior.clone())

    def forward(self, step: Step) -> dict[str, Tensor]:
        if step.progress < self.start:  # An untaught teacher's mistakes would be learned for good.
            values = super().forward(step)
            return {
                **values,
                **dict.fromkeys(("consistency", "confident"), 0 * values["loss"].detach()),
            }
        others = step.draw(max(1, round(self.ratio * len(step))))
        guesses, sure = self._guess(others)
        both = step.join(others)
        votes, values = self.classify(both, both.augment(both.poses(self.horizon), self.strong))
        known, unknown = votes.split([len(step), len(others)])
        values = self.score(known, step.labels, values)
        consistency = (self.cross_entropy(unknown, guesses) * sure).mean()
        return {
            **values,
            "loss": values["loss"]
            + self.weight * min(1, (step.progress - self.start) / _RAMP) * consistency,
            "consistency": consistency,
            "confident": sure.float().mean(),
        }

    @torch.no_grad()
    def _guess(self, clips: Step) -> tuple[Tensor, Tensor]:
        scores = self.teacher.eval()(self.teacher.graph_of(clips.plain())).float().softmax(1)
        self.guessed.lerp_(scores.mean(0), 1 - _PRIOR_MEMORY)
        aligned = functional.normalize(scores * self.prior / self.guessed.clamp(min=1e-8), 1)
        confidence, guesses = aligned.max(1)
        return guesses, confidence >= self.threshold

    @torch.no_grad()
    def after_step(self, step: Step) -> None:
        ours, theirs = (
            [tensor for tensor in (*m.parameters(), *m.buffers()) if tensor.is_floating_point()]
            for m in (self.teacher, self.model)
        )
        torch._foreach_lerp_(ours, theirs, 1 - self.decay)
