"""The linear classifier."""

from torch import Tensor, nn

from stgraph.nn import Classifier, HeadSpec
from stgraph.plugin.settings import Fraction


class LinearClassifier(Classifier):
    """A linear layer for each scale, with their scores summed."""

    def __init__(self, spec: HeadSpec, *, dropout: Fraction = 0.0) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.scales = nn.ModuleList(
            nn.Linear(spec.channels, spec.num_classes) for _ in range(spec.num_scales)
        )

    def forward(self, pooled: Tensor) -> Tensor:
        scales = self.dropout(pooled).unbind(1)
        scores: list[Tensor] = [layer(x) for layer, x in zip(self.scales, scales, strict=True)]
        return sum(scores[1:], scores[0])
