"""Where in each clip its frames are sampled, and the values there."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from stgraph.data.input import InputSpec
from stgraph.graph.transfer import send

Fractions = Tensor | float
_SLACK = 1e-6
_TIE = 1e-3  # In frames. ONNX rounds a fraction otherwise, and must still pick the same frame.


class Positions(NamedTuple):
    """`at`: [clips, frames + horizon] in real frames, -1 for none. `length`: [clips], observed."""

    at: Tensor
    length: Tensor


def sample_positions(
    lengths: Tensor,
    spec: InputSpec,
    start: Fractions | None = None,
    stop: Fractions | None = None,
    horizon: int = 0,
    warp: Tensor | None = None,
) -> Positions:
    """`spec.frames` positions between two fractions of each clip, and `horizon` more after them.

    The fractions are by default the spec's margins. `warp` [2, clips], from -1 to 1, makes the pace
    of a stretched clip uneven, unless a future is to follow at that pace.

    For a horizon, real frames are withheld first: at most a quarter of the window. The observed
    positions end on a whole frame, so none is interpolated with a withheld one, and the future
    ones go on at the same spacing for as long as the clip does.
    """
    start, stop = spec.margin if start is None else start, 1 - spec.margin if stop is None else stop
    frames, last = spec.frames, lengths.double() - 1
    first, cut = (start * last + _TIE).floor()[:, None], (stop * last - _TIE).ceil()[:, None]
    last, least_step = last[:, None], float(spec.sampling == "pad")
    if horizon:
        step = ((cut - first) / (frames - 1 + horizon)).clamp(min=least_step)
        withheld = torch.minimum((horizon * step).ceil(), (cut - first + 1) // 4)
        cut = torch.minimum(cut, last - withheld)
    span, index = cut - first, torch.arange(frames)
    step = (span / (frames - 1)).clamp(min=least_step)
    observed = index * step <= span + _SLACK
    offset = torch.minimum(index * step, span)
    if warp is not None and spec.sampling == "stretch" and not horizon:
        phase = torch.linspace(0, torch.pi, frames)
        waves = torch.stack([phase.sin() * 0.15, (2 * phase).sin() * 0.07])  # Time never reverses.
        offset = (offset + span * (warp.T @ waves)).clamp(torch.zeros_like(span), span)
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


def interpolate(at: Tensor, read: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
    """Values at fractional positions, and their validity. Next to a gap, the nearer frame decides.

    Shapes:
        at: [clips, picks]
        read: frames [clips, picks] to [clips, persons, picks, joints, channels], NaN if missing
    """
    frames = nearest_frames(at)
    nearer, other = read(frames), read((at.floor() + at.ceil()).long() - frames)
    weight = send((at - frames).abs().float(), nearer.device)[:, None, :, None, None]
    values = nearer + weight * (other - nearer).nan_to_num()
    return values.nan_to_num(), ~nearer[..., 0].isnan()


def nearest_frames(at: Tensor) -> Tensor:
    return (at + 0.5).floor().long()
