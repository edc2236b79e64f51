"""What prediction needs to know of a run besides its weights."""

import numpy as np
import torch
from torch import Tensor

from stgraph.data.activity import activity
from stgraph.data.sampler import Sampler
from stgraph.data.splits import Indices

_CLIPS_A_CLASS = 100
_IDLE_SHARE = 0.5  # Of the activity of a class's calmest tenth.


def fit_temperature(probabilities: Tensor, labels: Tensor) -> float:
    """The divisor of the logits under which held-out labels are likeliest.

    The labels are softened as in Platt scaling, so that no mistakes do not mean total certainty.
    """
    logits, candidates = probabilities.clamp(min=1e-30).log(), torch.logspace(-1, 1, 81)
    losses = [
        torch.nn.functional.cross_entropy(logits / t, labels, label_smoothing=1 / (len(labels) + 2))
        for t in candidates
    ]
    return float(candidates[torch.stack(losses).argmin()])


def least_activity(
    sampler: Sampler, clips: Indices, labels: Indices, classes: int
) -> tuple[float, ...]:
    """For each class, the activity below which a window is not taken for it.

    A class that is a still posture gets a low bar, and so can still be answered.
    """
    bars = []
    for label in range(classes):
        own = clips[labels == label][:_CLIPS_A_CLASS]
        seen = activity(sampler.poses(own), sampler.topology).cpu().numpy() if len(own) else [0.0]
        bars.append(round(_IDLE_SHARE * float(np.quantile(seen, 0.1)), 4))
    return tuple(bars)
