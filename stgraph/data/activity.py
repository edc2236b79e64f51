"""How much someone moves, which tells an action from standing idle."""

import torch
from torch import Tensor

from stgraph.data.normalise import body_size
from stgraph.data.poses import Poses
from stgraph.graph import Topology

_STRETCHES = 8


def activity(poses: Poses, topology: Topology) -> Tensor:
    """How far each clip's second most restless joint strays from its mean place: [clips].

    It is in the units of normalised poses, and the most of any person. Averaging over stretches of
    the clip, and passing over the first joint, keep an estimator's jitter and glitches out.
    """
    points, valid = poses.points, poses.valid[..., None]
    frames = torch.arange(points.shape[2], device=points.device)
    stretch = (frames * _STRETCHES // poses.length[:, None]).clamp(max=_STRETCHES - 1)
    member = torch.nn.functional.one_hot(stretch, _STRETCHES).float()  # [clips, frames, stretches]
    counts = torch.einsum("nts,nmtvc->nmsvc", member, valid.float())
    sums = torch.einsum("nts,nmtvc->nmsvc", member, points * valid)
    usual = sums.sum(2, keepdim=True) / counts.sum(2, keepdim=True).clamp(min=1)
    stray: Tensor = ((sums / counts.clamp(min=1) - usual) * (counts > 0)).norm(dim=-1).amax(2)
    return stray.topk(2).values[..., 1].amax(1) / body_size(poses, points.shape[2], topology)
