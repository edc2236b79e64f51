"""The official ST-GCN's and PYSKL's preprocessing, for weights that were trained with it."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from stgraph import Clip, StgraphError
from stgraph.data import Profile
from stgraph.data.input import OwnStream
from stgraph.data.prepare import main_people
from stgraph.plugin.settings import Count

Array = NDArray[Any]
_PADDED = {"frames": 300, "sampling": "pad", "persons": 2, "normalise": False}
# Where PYSKL's bone input differs from the layout's tree: a joint, and what it subtracts.
_BONE_ORIGINS = {"coco17": {11: 0, 12: 0}, "openpose18": {0: 0, 1: 0}}


class OfficialKinetics(Profile):
    """ST-GCN on Kinetics. `size` is the video's width and height, for keypoints in pixels."""

    as_listed = True
    dimensions = 2
    sampling = _PADDED

    def __init__(self, *, size: tuple[Count, Count] | None = None) -> None:
        self.size = size

    def __call__(self, clip: Clip) -> Clip:
        clip = clip.select(list(range(min(clip.persons, 5))))
        points = _points(clip, self.dimensions)
        if size := self.size or clip.image_size:
            points = points / np.array(size)
        elif points.max() > 4:
            raise StgraphError("it is in pixels: give the video's size, --set profile.size=[W,H]")
        elif points.min() < -0.1:
            raise StgraphError(
                "it is centred already: for preprocessed arrays, use --profile padded"
            )
        scores = _scores(clip)
        points = np.where(scores[..., None] > 0, points.astype(np.float64) - 0.5, 0)
        best = np.argsort(-scores.sum(2, np.float64), 0, kind="stable")[:2]  # In each frame anew.
        kept = best, np.arange(clip.frames)
        # The official loader takes a frame's number for its place: files that start at 1 get an
        # empty frame in front.
        front = ((0, 0), (min(clip.first_frame, 1), 0), (0, 0))
        return _with(clip, np.pad(points[kept], (*front, (0, 0))), np.pad(scores[kept], front))


class OfficialNtu(Profile):
    """ST-GCN on NTU: the first two bodies listed in each frame, as they were recorded."""

    as_listed = True
    dimensions = 3
    sampling = _PADDED

    def __call__(self, clip: Clip) -> Clip:
        return _with(clip, _points(clip, self.dimensions)[:2], None)


class Padded(Profile):
    """Clips that are preprocessed already, such as ST-GCN's own arrays: they are only padded."""

    as_listed = True

    def __init__(
        self, *, dimensions: Literal[2, 3] = 3, frames: Count = 300, persons: Count = 2
    ) -> None:
        self.dimensions, self.persons = dimensions, persons
        self.sampling = {**_PADDED, "frames": frames, "persons": persons}

    def __call__(self, clip: Clip) -> Clip:
        return clip.select(list(range(min(clip.persons, self.persons))))


class _Pyskl(Profile):
    def __init__(self, stream: OwnStream, frames: int, persons: int) -> None:
        self.stream, self.persons = stream, persons
        self.sampling = {
            "frames": frames,
            "sampling": "pick",
            "persons": persons,
            "normalise": False,
        }

    def main(self, clip: Clip) -> tuple[Array, Array]:
        """Points and scores of the main people, in the clip's own order."""
        slots = sorted(main_people(clip, self.persons)[0])
        points, scores = _points(clip, self.dimensions), _scores(clip)
        return np.stack([points[s].sum(0) for s in slots]), np.stack(
            [scores[s].sum(0) for s in slots]
        )

    def streamed(self, clip: Clip, points: Array, scores: Array | None) -> Clip:
        if self.stream.startswith("bone"):
            changed = _BONE_ORIGINS.get(clip.layout.name, {})
            origins = [changed.get(joint, up) for joint, up in enumerate(clip.layout.parents)]
            points = points - points[:, :, origins]
            scores = None if scores is None else (scores + scores[:, :, origins]) / 2
        if self.stream.endswith("motion"):
            points = np.diff(points, axis=1, append=points[:, -1:])
            if scores is not None:
                scores = (scores + np.concatenate([scores[:, 1:], -scores[:, -1:]], 1)) / 2
        return _with(clip, points, scores)


class Pyskl2d(_Pyskl):
    """PYSKL's 2D input. `size` is the video's width and height: the file's, else 1920 x 1080."""

    dimensions = 2

    def __init__(
        self,
        *,
        size: tuple[Count, Count] | None = None,
        stream: OwnStream = "joint",
        frames: Count = 100,
        persons: Count = 2,
    ) -> None:
        super().__init__(stream, frames, persons)
        self.size = size

    def __call__(self, clip: Clip) -> Clip:
        points, scores = self.main(clip)
        half = np.array(self.size or clip.image_size or (1920, 1080)) / 2
        return self.streamed(clip, np.where(scores[..., None] > 0.01, points / half - 1, 0), scores)


class Pyskl3d(_Pyskl):
    """PYSKL's 3D input: centred on the first frame's spine and, with `align`, turned upright."""

    dimensions = 3

    def __init__(
        self, *, align: bool = True, stream: OwnStream = "joint", frames: Count = 100
    ) -> None:
        super().__init__(stream, frames, persons=2)
        self.align = align

    def __call__(self, clip: Clip) -> Clip:
        points, scores = self.main(clip)
        present = np.asarray(scores.any(2))
        order = np.argsort(-present.sum(1), kind="stable")
        points, valid = (array[order][:, present[order[0]]] for array in (points, scores > 0))
        origin = points[0, 0, 1 if clip.layout.num_joints == 25 else -1]
        points = (points - origin) * valid[..., None]
        for start, end, axis in ((0, 1, 2), (4, 8, 0)) if self.align else ():
            points = _turn_onto(points, points[0, 0, end] - points[0, 0, start], np.eye(3)[axis])
        return self.streamed(clip, points, None)


def _turn_onto(points: Array, vector: Array, target: Array) -> Array:
    """Rodrigues' formula, for the shortest turn that takes `vector` to the unit `target`."""
    axis = np.cross(vector, target)
    if np.abs(axis).sum() < 1e-6:
        return points
    sine, cosine = np.array([np.linalg.norm(axis), vector @ target]) / np.linalg.norm(vector)
    axis /= np.linalg.norm(axis)
    along = (points @ axis)[..., None] * axis
    return np.asarray(along + (points - along) * cosine + np.cross(axis, points) * sine)


def _points(clip: Clip, dimensions: int) -> Array:
    if clip.dimensions < dimensions:
        raise StgraphError("the clip is 2D, but the profile is for 3D keypoints")
    return np.where(clip.valid[..., None], clip.keypoints[..., :dimensions], 0)


def _scores(clip: Clip) -> Array:
    return np.where(clip.valid, 1 if clip.confidence is None else clip.confidence, 0)


def _with(clip: Clip, points: Array, scores: Array | None) -> Clip:
    confidence = None if scores is None else scores.astype(np.float32)
    return replace(clip, keypoints=points.astype(np.float32), confidence=confidence, track_ids=None)
