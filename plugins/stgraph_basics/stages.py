"""Training with labels, and training a decoder without them."""

from torch import Tensor
from torch.nn import functional

from stgraph import StgraphError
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
        if spec.model.decoder is not None and decoder_weight:
            self.trains = (*self.trains, "decoder")

    def forward(self, step: Step) -> dict[str, Tensor]:
        model = self.model
        if model.decoder is None or self.loss is None or not self.decoder_weight:
            return self.score(model(step.graph(step.poses())), step.labels)
        # One pass of the encoder feeds both heads (T_ohjm-MSstgcn, equation 10).
        attempt = attempt_pretext(model, step.poses(model.decoder.horizon), step.generator)
        values = self.score(model.classify(attempt.encoded), step.labels)
        prediction = self.loss(attempt.errors, attempt.valid)
        total = values["loss"] + self.decoder_weight * prediction
        return {**values, "loss": total, "cross_entropy": values["loss"], "prediction": prediction}

    def score(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {
            "loss": functional.cross_entropy(logits, labels, label_smoothing=self.smoothing),
            "train_accuracy": (logits.argmax(1) == labels).float().mean(),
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
