"""Lone large steps, as when an estimator finds a pose anew. They are no action."""

from dataclasses import replace

import numpy as np

from stgraph.skeleton import Clip

_JUMP = 2  # Times the next largest step.


def without_jumps(window: Clip) -> Clip:
    """The window, with the frames before anyone's jump moved to where it lands."""
    if window.frames < 3:
        return window
    points, valid = window.keypoints.copy(), window.valid[..., None]
    steps = np.where(valid[:, 1:] & valid[:, :-1], np.diff(points, axis=1), 0)
    for person, sizes in enumerate(np.linalg.norm(steps, axis=-1).sum(2)):
        second, largest = np.argsort(sizes)[-2:]
        if sizes[largest] > _JUMP * sizes[second]:
            points[person, : largest + 1] += steps[person, largest] * valid[person, : largest + 1]
    return replace(window, keypoints=points)
