"""Accuracy figures from class scores."""

import math
from statistics import fmean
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
    by_class = [
        float(right[labels == label].mean()) if label in labels else None
        for label in range(scores.shape[1])
    ]
    figures = {
        "top1": float(right.mean()),
        "top5": float(hits.any(1).mean()),
        "mean_class_accuracy": fmean(share for share in by_class if share is not None),
        "class_accuracy": by_class,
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
