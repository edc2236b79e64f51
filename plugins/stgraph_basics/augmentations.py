"""Random changes to a batch of poses. None touches a confidence's value."""

import math

import torch
from torch import Generator, Tensor

from stgraph import Layout
from stgraph.data import Augmentation, Poses, uniform
from stgraph.data.normalise import rotation, transform
from stgraph.graph.transfer import constant, send
from stgraph.plugin.settings import Fraction, NonNegative


def rotate(layout: Layout, *, turn: NonNegative = 30.0, tilt: NonNegative = 15.0) -> Augmentation:
    """Up to `turn` degrees about the vertical and `tilt` about the other axes; 2D only tilts."""

    def apply(poses: Poses, generator: Generator) -> Poses:
        points = poses.points
        pitch, yaw, roll = uniform(points, generator, 3, len(points)) * math.radians(1)
        matrix = rotation(roll * tilt, axis=2)
        if points.shape[-1] == 2:
            matrix = matrix[:, :2, :2]
        else:
            matrix = matrix @ rotation(pitch * tilt, axis=0) @ rotation(yaw * turn, axis=1)
        return poses._replace(points=transform(points, matrix))

    return apply


def scale(layout: Layout, *, amount: Fraction = 0.1, shear: Fraction = 0.0) -> Augmentation:
    """Stretch each axis by up to `amount`, and shear by up to `shear`."""

    def apply(poses: Poses, generator: Generator) -> Poses:
        points, axes = poses.points, poses.points.shape[-1]
        identity = torch.eye(axes, device=points.device)
        reach = identity * amount + (1 - identity) * shear
        change = uniform(points, generator, len(points), axes, axes) * reach
        return poses._replace(points=transform(points, identity + change))

    return apply


def mirror(layout: Layout, *, chance: Fraction = 0.5) -> Augmentation:
    """Swap left and right. Not for classes that differ only by side."""

    def apply(poses: Poses, generator: Generator) -> Poses:
        return mirror_some(poses, generator, layout, chance)[0]

    return apply


def mirror_some(
    poses: Poses, generator: Generator, layout: Layout, chance: float
) -> tuple[Poses, Tensor]:
    """The poses with some clips mirrored, and which those are: [clips]."""
    points, confidence, valid = poses[:3]
    twins = constant(tuple(layout.mirrored), points.device)
    chosen = uniform(points, generator, len(points), 1, 1, 1).abs() < chance
    flipped = torch.cat([-points[..., :1], points[..., 1:]], -1).index_select(3, twins)
    if confidence is not None:
        confidence = torch.where(chosen, confidence[..., twins], confidence)
    valid = torch.where(chosen, valid[..., twins], valid)
    points = torch.where(chosen[..., None], flipped, points)
    return poses._replace(points=points, confidence=confidence, valid=valid), chosen.flatten()


def noise(layout: Layout, *, offset: NonNegative = 0.03, jitter: NonNegative = 0.0) -> Augmentation:
    """Move each joint by up to `offset` for the whole clip, and by `jitter` in each frame."""

    def apply(poses: Poses, generator: Generator) -> Poses:
        points = poses.points
        clips, persons, _, joints, axes = points.shape
        points = points + offset * uniform(points, generator, clips, persons, 1, joints, axes)
        if jitter:
            points = points + jitter * uniform(points, generator, *points.shape)
        return poses._replace(points=points)

    return apply


def drop_joints(layout: Layout, *, chance: Fraction = 0.05) -> Augmentation:
    """Lose each joint for the whole clip, as an occlusion would."""

    def apply(poses: Poses, generator: Generator) -> Poses:
        clips, persons, _, joints = poses.valid.shape
        kept = uniform(poses.points, generator, clips, persons, 1, joints).abs() >= chance
        return poses._replace(valid=poses.valid & kept)

    return apply


def limbs(layout: Layout, *, stretch: Fraction = 0.15, bend: NonNegative = 0.15) -> Augmentation:
    """Another body with other habits: each bone is stretched and turned, and carries the rest."""
    parents = layout.parents
    # above[j, b] is 1 where the bone that ends at joint b lies between joint j and the centre.
    above = torch.zeros(len(parents), len(parents))
    for joint in range(len(parents)):
        bone = joint
        while bone != parents[bone]:
            above[joint, bone], bone = 1, parents[bone]

    def apply(poses: Poses, generator: Generator) -> Poses:
        clips, persons, _, joints, axes = poses.points.shape
        points, valid = poses.points.movedim(3, 0).contiguous(), poses.valid.movedim(3, 0)
        up = constant(parents, points.device)
        bones = (points - points.index_select(0, up)) * (valid & valid[up])[..., None]
        lengthen, turn = (
            reach * uniform(points, generator, clips, persons, 1, joints, size).movedim(3, 0)
            for reach, size in ((stretch, 1), (bend, axes))
        )
        if axes == 3:
            turned = torch.linalg.cross(turn, bones)
        else:
            turned = bones.flip(-1) * turn[..., :1] * constant((-1, 1), points.device)
        change = send(above, points.device) @ turned.addcmul(bones, lengthen).flatten(1)
        return poses._replace(points=(points + change.view_as(points)).movedim(0, 3).contiguous())

    return apply
