"""Accuracy figures from class scores."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stgraph.data.splits import Indices

_Z = 1.959964  # Of a 95% interval.


def accuracy(
    scores: NDArray[np.float32], labels: Indices, seen: NDArray[np.bool_]
) -> dict[str, Any]:
    """Figures for `scores` [clips, classes]. `seen` marks the clips that were also trained on."""
    hits = np.argsort(-scores, 1, kind="stable")[:, :5] == labels[:, None]
    right = hits[:, 0]
    sizes = np.bincount(labels)
    by_class = np.bincount(labels, right)[sizes > 0] / sizes[sizes > 0]
    figures = {
        "top1": float(right.mean()),
        "top5": float(hits.any(1).mean()),
        "mean_class_accuracy": float(by_class.mean()),
        "top1_interval": wilson_interval(int(right.sum()), len(right)),
        "test_clips": len(labels),
        "test_clips_in_train": int(seen.sum()),
    }
    if seen.any():
        figures["top1_without_duplicates"] = None if seen.all() else float(right[~seen].mean())
    return figures


def wilson_interval(right: int, total: int) -> list[float]:
    """The 95% confidence interval of a share."""
    centre = (right + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * math.sqrt(right * (total - right) / total + _Z**2 / 4) / (total + _Z**2)
    return [max(centre - reach, 0.0), min(centre + reach, 1.0)]


def confusion(scores: NDArray[np.float32], labels: Indices) -> Indices:
    """Counts [true class, predicted class]."""
    classes = scores.shape[1]
    return np.bincount(labels * classes + scores.argmax(1), minlength=classes**2).reshape(
        classes, -1
    )
