"""Where in each clip its frames are sampled."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stgraph.data.input import InputSpec

Fractions = NDArray[np.float64] | float


class Positions(NamedTuple):
    """`at`: [clips, frames + horizon] in real frames, -1 for none. `length`: [clips], observed."""

    at: NDArray[np.float64]
    length: NDArray[np.int64]


def sample_positions(
    lengths: NDArray[np.int64],
    spec: InputSpec,
    start: Fractions = 0.0,
    stop: Fractions = 1.0,
    horizon: int = 0,
) -> Positions:
    """`spec.frames` positions between two fractions of each clip, and `horizon` more after them.

    For a horizon, real frames are withheld first: at most a quarter of the window. The observed
    positions end on a whole frame, so none is interpolated with a withheld one, and the future
    ones go on at the same spacing for as long as the clip does.
    """
    frames, last = spec.frames, lengths.astype(np.float64) - 1
    first, cut = np.floor(start * last), np.ceil(stop * last)
    least_step = 1.0 if spec.sampling == "pad" else 0.0
    if horizon:
        step = np.maximum((cut - first) / (frames - 1 + horizon), least_step)
        withheld = np.minimum(np.ceil(horizon * step), (cut - first + 1) // 4)
        cut = np.minimum(cut, last - withheld)
    span = (cut - first)[:, None]
    step = np.maximum(span / (frames - 1), least_step)
    offset = np.arange(frames) * step
    observed = offset <= span + 1e-6
    offset = np.minimum(offset, span)
    future = cut[:, None] + np.arange(1, horizon + 1) * step
    exists = (future <= last[:, None] + 1e-6) & (step > 0) & (lengths[:, None] >= 4)
    future = np.minimum(future, last[:, None])
    if spec.sampling == "pick":
        # A short clip is looped, unless its future is asked for: then it must end at the cut.
        looped = (span < frames - 1) & (not horizon)
        offset = np.where(looped, np.arange(frames) % (span + 1), offset.round())
        future = future.round()
    at = [np.where(observed, first[:, None] + offset, -1), np.where(exists, future, -1)]
    return Positions(np.concatenate(at, 1), observed.sum(1))
