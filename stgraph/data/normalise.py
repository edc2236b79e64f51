"""Taking position, size and facing out of a batch of poses."""

import torch
from torch import Tensor

from stgraph.data.poses import Poses
from stgraph.graph import Topology
from stgraph.graph.transfer import constant

_BONES_A_UNIT = 4  # Makes a body about two units tall, whatever it was measured in.


def normalise(poses: Poses, observed: int, topology: Topology, align: bool) -> Poses:
    """Centre each clip on its main person, scale it by bone length and, with `align`, turn it.

    Only the first `observed` frames are measured, so later ones cannot leak into them. All the
    points are finite, valid or not.
    """
    points, valid = _main_person(poses, observed)
    centre, size = _mean(points, valid), body_size(poses, observed, topology)
    gain = poses.valid / size[:, None, None, None]
    moved = (poses.points - centre[:, None, None, None]) * gain[..., None]
    if align and points.shape[-1] == 3 and topology.layout.pairs:
        left, right = constant(topology.layout.pairs, points.device).T
        across = points[:, :, left] - points[:, :, right]
        x, _, z = _mean(across, valid[:, :, left] & valid[:, :, right]).unbind(-1)
        moved = transform(moved, rotation(torch.atan2(z, x), axis=1))
    return poses._replace(points=moved)


def body_size(poses: Poses, observed: int, topology: Topology) -> Tensor:
    """The unit of length for each clip, from its main person's mean bone: [clips]."""
    points, valid = _main_person(poses, observed)
    points, valid = points.transpose(1, 2).contiguous(), valid.mT  # Whole joints copy fast.
    parents = constant(topology.layout.parents, points.device)
    has_bone = parents != torch.arange(len(parents), device=points.device)
    bones = (points - points.index_select(1, parents)).norm(dim=-1, keepdim=True)
    size = _BONES_A_UNIT * _mean(bones, valid & valid.index_select(1, parents) & has_bone[:, None])
    reach = _mean(points.norm(dim=-1, keepdim=True), valid)  # For a person with no whole bone.
    return torch.where(size > 1e-6 * reach, size, reach).clamp(min=1e-20)[:, 0]


def _main_person(poses: Poses, observed: int) -> tuple[Tensor, Tensor]:
    """Points and validity [clips, frames, joints, ...] of the first who is there."""
    points, valid = poses.points[:, :, :observed], poses.valid[:, :, :observed]
    if points.shape[1] == 1:
        return points[:, 0], valid[:, 0]
    clips = torch.arange(points.shape[0], device=points.device)
    main = valid.any(3).any(2).float().argmax(1)
    return points[clips, main], valid[clips, main]


def rotation(angle: Tensor, axis: int) -> Tensor:
    """Right-handed turns about one axis: [clips] radians to [clips, 3, 3]."""
    a, b = (axis + 1) % 3, (axis + 2) % 3
    matrix = angle.new_zeros(angle.shape[0], 3, 3)
    matrix[:, axis, axis] = 1
    matrix[:, a, a] = matrix[:, b, b] = angle.cos()
    matrix[:, b, a], matrix[:, a, b] = angle.sin(), -angle.sin()
    return matrix


def transform(points: Tensor, matrix: Tensor) -> Tensor:
    """Apply each clip's matrix [clips, d, d] to its points [clips, ..., d]."""
    return (matrix @ points.flatten(1, -2).mT).mT.contiguous().view_as(points)


def _mean(values: Tensor, valid: Tensor) -> Tensor:
    """[clips, ., ., channels] to [clips, channels], over the valid entries."""
    weights = valid[..., None].to(values.dtype)
    return (values * weights).sum((1, 2)) / weights.sum((1, 2)).clamp(min=1)
