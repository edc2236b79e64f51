"""How alike the directions are in which a dataset's people face."""

import numpy as np
from numpy.typing import NDArray

from stgraph.data.packed import PackedClips

_CLIPS, _FRAMES = 500, 8


def facing_spread(clips: PackedClips, indices: NDArray[np.int64]) -> float | None:
    """The circular standard deviation, in degrees; None in 2D, or with no left and right."""
    form = clips.form
    if form.dimensions < 3 or not form.layout.pairs:
        return None
    indices = indices[:: max(len(indices) // _CLIPS, 1)]
    frames = (clips.extents["frames"][indices, None] - 1) * np.linspace(0, 1, _FRAMES)
    points = clips.rows[clips.row_numbers(indices, frames.astype(np.int64))[:, 0]]
    left, right = np.array(form.layout.pairs).T
    across = np.nansum(points[:, :, left] - points[:, :, right], (1, 2))
    agreement = np.abs(np.exp(1j * np.arctan2(across[:, 2], across[:, 0])).mean())
    return float(np.degrees(np.sqrt(-2 * np.log(agreement.clip(1e-3, 1)))))
