"""Sampling a clip more densely where there is movement, so that idle time takes few frames."""

from collections.abc import Callable
from functools import reduce

import torch
from torch import Tensor

from stgraph.data.input import InputSpec

_STRETCHES = 32
_FASTEST = 2.5  # Times the mean speed. A tracker's glitch would otherwise draw all the frames.
_TINY = 1e-30


def focus_positions(at: Tensor, spec: InputSpec, read: Callable[[Tensor], Tensor]) -> Tensor:
    """Move the observed positions towards the movement. Their ends and any future ones stay.

    Only frames between those ends are read.

    Shapes:
        at: [clips, frames + horizon], as `sample_positions` gives it
        read: frames [clips, picks] to points [clips, persons, picks, joints, axes], NaN if missing
    """
    if not spec.focus or spec.sampling != "stretch":
        return at
    observed, future = at[:, : spec.frames], at[:, spec.frames :]
    first, last = observed[:, :1].round().long(), observed[:, -1:].round().long()
    edges = first + (last - first) * torch.arange(_STRETCHES + 1) // _STRETCHES
    lengths, span = (edges[:, 1:] - edges[:, :-1]).double(), (last - first).clamp(min=1)
    even, movement = lengths / span, _movement(read(edges))
    moving = _shares(torch.minimum(_shares(movement), _FASTEST * even))
    shares = _shares(spec.focus * moving + (1 - spec.focus) * even)[:, None]
    progress = ((observed - first) / span)[..., None]
    passed = (progress - (shares.cumsum(2) - shares)) / shares.clamp(min=_TINY)
    return torch.cat([first + (passed.clamp(0, 1) * lengths[:, None]).sum(2), future], 1)


def _movement(points: Tensor) -> Tensor:
    """How far all the joints go in each stretch: [clips, picks - 1]."""
    steps = points[:, :, 1:] - points[:, :, :-1]
    distances = reduce(torch.add, steps.square().unbind(-1)).sqrt()  # Faster than a short `sum`.
    return torch.where(distances < torch.inf, distances, 0).sum((1, 3)).double()


def _shares(weights: Tensor) -> Tensor:
    return weights / weights.sum(1, keepdim=True).clamp(min=_TINY)
