"""Training with labels, and training a decoder without them."""

import copy

import torch
from torch import Tensor
from torch.nn import functional

from stgraph import StgraphError
from stgraph.data import Poses
from stgraph.plugin.settings import Fraction, NonNegative
from stgraph.training import Stage, StageSpec, Step
from stgraph.training.pretext import attempt_pretext
from stgraph_basics.augmentations import mirror_some


class Supervised(Stage):
    """Cross-entropy on the labelled clips, plus a share of the decoder's loss if there is one.

    A share `mirror` of the clips is mirrored. Those have a classifier of their own, for training
    only: the encoder learns from both sides, and classes that differ only by side stay apart.
    """

    def __init__(
        self,
        spec: StageSpec,
        *,
        decoder_weight: NonNegative = 0.1,
        smoothing: Fraction = 0.0,
        mirror: Fraction = 0.0,
    ) -> None:
        super().__init__(spec)
        self.loss, self.decoder_weight, self.smoothing = spec.loss, decoder_weight, smoothing
        self.horizon, self.mirror = 0, mirror
        if spec.model.decoder is not None and decoder_weight:
            self.trains, self.horizon = (*self.trains, "decoder"), spec.model.decoder.horizon
        self.mirror_head = copy.deepcopy(spec.model.classifier).requires_grad_() if mirror else None

    def forward(self, step: Step) -> dict[str, Tensor]:
        votes, values = self.classify(step, step.poses(self.horizon))
        return self.score(votes, step.labels, values)

    def classify(self, step: Step, poses: Poses) -> tuple[Tensor, dict[str, Tensor]]:
        """Votes [clips, classes, voters], and the decoder's loss from the same pass."""
        model, values = self.model, {}
        if self.mirror:
            poses, mirrored = mirror_some(poses, step.generator, model.topology.layout, self.mirror)
        if self.loss is None or "decoder" not in self.trains:
            encoded = model.encode(model.graph_of(poses))
        else:  # T_ohjm-MSstgcn, equation 10.
            attempt = attempt_pretext(model, poses, step.generator)
            encoded, values["prediction"] = (
                attempt.encoded,
                self.loss(attempt.errors, attempt.valid),
            )
        pooled = model.pool(encoded)
        votes = model.classifier.votes(pooled)
        if self.mirror_head is not None:
            votes = torch.where(mirrored[:, None, None], self.mirror_head.votes(pooled), votes)
        return votes, values

    def cross_entropy(self, votes: Tensor, labels: Tensor) -> Tensor:
        """Each clip's, averaged over the voters: [clips]."""
        targets = labels[:, None].expand(-1, votes.shape[2])
        return functional.cross_entropy(
            votes, targets, reduction="none", label_smoothing=self.smoothing
        ).mean(1)

    def score(self, votes: Tensor, labels: Tensor, values: dict[str, Tensor]) -> dict[str, Tensor]:
        loss = self.cross_entropy(votes, labels).mean()
        if values:
            values = {"cross_entropy": loss, **values}
            loss = loss + self.decoder_weight * values["prediction"]
        right = self.model.classifier.tally(votes).argmax(1) == labels
        return {"loss": loss, "train_accuracy": right.float().mean(), **values}


class SelfSupervised(Stage):
    """The decoder's loss alone, on every training clip, cut at a random point."""

    trains = ("encoder", "decoder")
    pool = "all"

    def __init__(self, spec: StageSpec, *, crop: Fraction = 0.5) -> None:
        super().__init__(spec)
        if spec.model.decoder is None or spec.loss is None:
            raise StgraphError(
                "Self-supervised training needs a decoder. Choose one with --decoder, "
                "or remove the stage with --set stages.NAME=false."
            )
        self.loss, self.crop, self.horizon = spec.loss, crop, spec.model.decoder.horizon

    def forward(self, step: Step) -> dict[str, Tensor]:
        attempt = attempt_pretext(self.model, step.poses(self.horizon, self.crop), step.generator)
        return {
            "loss": self.loss(attempt.errors, attempt.valid),
            "baseline_loss": self.loss(attempt.baseline_errors, attempt.valid),
        }
