"""Linear classifiers."""

import torch
from torch import Tensor, nn

from stgraph.nn import Classifier, HeadSpec
from stgraph.plugin.settings import Fraction, Positive


class LinearClassifier(Classifier):
    """A linear layer for each scale, with their scores summed."""

    def __init__(self, spec: HeadSpec, *, dropout: Fraction = 0.0) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.scales = nn.ModuleList(
            nn.Linear(spec.channels, spec.num_classes) for _ in range(spec.num_scales)
        )

    def forward(self, pooled: Tensor) -> Tensor:
        return self.by_scale(pooled).sum(-1)

    def by_scale(self, pooled: Tensor) -> Tensor:
        """Scores [items, classes, scales]."""
        scales = self.dropout(pooled).unbind(1)
        return torch.stack([layer(x) for layer, x in zip(self.scales, scales, strict=True)], -1)


class VotingClassifier(LinearClassifier):
    """A linear layer for each scale, trained on its own, with their scores averaged."""

    def __init__(self, spec: HeadSpec, *, dropout: Fraction = 0.0, lead: Positive = 1.0) -> None:
        """The first scale counts `lead` times."""
        super().__init__(spec, dropout=dropout)
        self.lead = lead

    def forward(self, pooled: Tensor) -> Tensor:
        return self.tally(self.votes(pooled))

    def votes(self, pooled: Tensor) -> Tensor:
        return self.by_scale(pooled)

    def tally(self, votes: Tensor) -> Tensor:
        extra = self.lead - 1
        return (votes.sum(-1) + extra * votes[..., 0]) / (len(self.scales) + extra)
