"""Where in each clip its frames are sampled, and the values there."""

from typing import NamedTuple

import torch
from torch import Tensor

from stgraph.data.input import InputSpec
from stgraph.graph.transfer import send

Fractions = Tensor | float
_SLACK = 1e-6


class Positions(NamedTuple):
    """`at`: [clips, frames + horizon] in real frames, -1 for none. `length`: [clips], observed."""

    at: Tensor
    length: Tensor


def sample_positions(
    lengths: Tensor,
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
    frames, last = spec.frames, lengths.double() - 1
    first, cut = (start * last).floor()[:, None], (stop * last).ceil()[:, None]
    last, least_step = last[:, None], float(spec.sampling == "pad")
    if horizon:
        step = ((cut - first) / (frames - 1 + horizon)).clamp(min=least_step)
        withheld = torch.minimum((horizon * step).ceil(), (cut - first + 1) // 4)
        cut = torch.minimum(cut, last - withheld)
    span, index = cut - first, torch.arange(frames)
    step = (span / (frames - 1)).clamp(min=least_step)
    observed = index * step <= span + _SLACK
    offset = torch.minimum(index * step, span)
    if spec.sampling == "pick":
        offset = offset.round()
        if not horizon:  # A short clip is looped, unless it must end at the cut.
            offset = torch.where(span < frames - 1, (index % (span.long() + 1)).double(), offset)
    at = torch.where(observed, first + offset, -1)
    if horizon:
        future = cut + torch.arange(1, horizon + 1) * step
        exists = (future <= last + _SLACK) & (step > 0) & (last >= 3)
        future = torch.minimum(future.round() if spec.sampling == "pick" else future, last)
        at = torch.cat([at, torch.where(exists, future, -1)], 1)
    return Positions(at, observed.sum(1))


def interpolate(before: Tensor, after: Tensor, at: Tensor) -> tuple[Tensor, Tensor]:
    """Values at fractional positions, and their validity, from the frames on either side.

    Shapes:
        before, after: [clips, persons, picks, joints, channels], NaN where missing
        at: [clips, picks]
    """
    weight = send((at - at.floor()).float(), before.device)[:, None, :, None, None]
    values = before + weight * (after - before)
    # Next to a gap there is nothing to interpolate with, and the nearer frame decides.
    values = torch.where(values.isnan(), torch.where(weight < 0.5, before, after), values)
    missing = values.isnan()
    return torch.where(missing, 0, values), ~missing[..., 0]
