"""Training with labels, and training a decoder without them."""

from torch import Tensor
from torch.nn import functional

from stgraph import StgraphError
from stgraph.data import Poses
from stgraph.plugin.settings import Fraction, NonNegative
from stgraph.training import Stage, StageSpec, Step
from stgraph.training.pretext import attempt_pretext


class Supervised(Stage):
    """Cross-entropy on the labelled clips, plus a share of the decoder's loss if there is one."""

    def __init__(
        self, spec: StageSpec, *, decoder_weight: NonNegative = 0.1, smoothing: Fraction = 0.0
    ) -> None:
        super().__init__(spec)
        self.loss, self.decoder_weight, self.smoothing = spec.loss, decoder_weight, smoothing
        self.horizon = 0
        if spec.model.decoder is not None and decoder_weight:
            self.trains, self.horizon = (*self.trains, "decoder"), spec.model.decoder.horizon

    def forward(self, step: Step) -> dict[str, Tensor]:
        logits, values = self.classify(step, step.poses(self.horizon))
        return self.score(logits, step.labels, values)

    def classify(self, step: Step, poses: Poses) -> tuple[Tensor, dict[str, Tensor]]:
        """Logits, and the decoder's loss from the same pass (T_ohjm-MSstgcn, equation 10)."""
        if self.loss is None or "decoder" not in self.trains:
            return self.model(step.graph(poses)), {}
        attempt = attempt_pretext(self.model, poses, step.generator)
        prediction = self.loss(attempt.errors, attempt.valid)
        return self.model.classify(attempt.encoded), {"prediction": prediction}

    def score(self, logits: Tensor, labels: Tensor, values: dict[str, Tensor]) -> dict[str, Tensor]:
        loss = functional.cross_entropy(logits, labels, label_smoothing=self.smoothing)
        if values:
            values = {"cross_entropy": loss, **values}
            loss = loss + self.decoder_weight * values["prediction"]
        return {
            "loss": loss,
            "train_accuracy": (logits.argmax(1) == labels).float().mean(),
            **values,
        }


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
