"""Labels for a stream of poses, a frame at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from stgraph.errors import StgraphError
from stgraph.inference.jumps import without_jumps
from stgraph.inference.predictor import Answer, Predictor
from stgraph.inference.segments import LEAST_SCORE, is_mostly_there, window_frames
from stgraph.limits import MAX_PERSONS, check_limit
from stgraph.nn import Model
from stgraph.skeleton import Clip, Detections, LayoutLike, Up, get_layout
from stgraph.skeleton.clip import Floats, seen_joints, usual_up
from stgraph.skeleton.convert import check_convertible
from stgraph.skeleton.tracking import match_poses

_PATIENCE_SECONDS = 1.0


@dataclass
class _Person:
    history: Floats  # [window, joints, coordinates and confidence], the newest frame last
    latest: Floats  # As last seen.
    unseen: int = 0


class Live:
    """Follows people as they come and go, and labels what each did in the last `window` seconds.

    `layout` and `up` describe the stream; by default it is like the training clips. Someone who
    has been out of sight for a second is forgotten.
    """

    def __init__(
        self,
        model: Model,
        *,
        fps: float | None = None,
        window: float | None = None,
        layout: LayoutLike | None = None,
        up: Up | None = None,
        device: str | None = None,
    ) -> None:
        self.predictor, spec = Predictor(model, device), model.spec
        self.layout = spec.form.layout if layout is None else get_layout(layout)
        check_convertible(self.layout, spec.form.layout)
        self.fps = fps or spec.serving.fps
        self._up = up or (spec.serving.up if layout is None else None)
        self._frames = round(window_frames(spec.serving, window, self.fps))
        self._people: dict[int, _Person] = {}
        self._next_id = 0

    def update(
        self,
        keypoints: ArrayLike,
        confidence: ArrayLike | None = None,
        ids: Sequence[int] | None = None,
    ) -> dict[int, Answer]:
        """Take one frame, [persons, joints, 2 or 3], and answer for each person in it, by id.

        The label is None for someone who is idle, or has only just come.
        """
        poses, ids = self._check(keypoints, confidence, ids)
        if ids is None:
            ids = self._identify(poses)
        for person in self._people.values():
            person.history = np.concatenate([person.history[1:], 0 * person.history[:1]])
            person.unseen += 1
        for identity, pose in zip(ids, poses, strict=True):
            if identity not in self._people:
                self._people[identity] = _Person(
                    np.zeros((self._frames, *pose.shape), np.float32), pose
                )
            person = self._people[identity]
            person.history[-1], person.latest, person.unseen = pose, pose, 0
        patience = _PATIENCE_SECONDS * self.fps
        self._people = {key: one for key, one in self._people.items() if one.unseen <= patience}
        windows = [self._window(self._people[identity]) for identity in ids]
        predictor = self.predictor
        scored = predictor.score(
            [predictor.prepare(w) if is_mostly_there(w) else None for w in windows]
        )
        scores = [
            found.scores
            if found and predictor.is_active(found) and found.scores.max() >= LEAST_SCORE
            else None
            for found in scored
        ]
        return dict(zip(ids, map(predictor.answer, scores), strict=True))

    def _check(
        self, keypoints: ArrayLike, confidence: ArrayLike | None, ids: Sequence[int] | None
    ) -> tuple[Floats, list[int] | None]:
        """Those who are there, [persons, joints, coordinates and confidence], and their ids."""
        points, joints = np.asarray(keypoints, np.float32), self.layout.num_joints
        if not points.size:
            return np.zeros((0, joints, 3), np.float32), []
        points = points[None] if points.ndim == 2 else points
        form = self.predictor.spec.form
        if (
            points.shape[1:] == (joints, form.dimensions + 1)
            and form.confidence
            and confidence is None
        ):
            points, confidence = points[..., :-1], points[..., -1]
        if points.shape[1:] != (joints, form.dimensions):
            raise StgraphError(
                f"A frame is [persons, {joints}, {form.dimensions}], not {list(points.shape)}."
            )
        check_limit("the number of people", len(points), MAX_PERSONS)
        scores = None if confidence is None else np.atleast_2d(np.asarray(confidence, np.float32))
        if scores is not None and scores.shape != points.shape[:2]:
            raise StgraphError(
                f"confidence must be {list(points.shape[:2])}, not {list(scores.shape)}."
            )
        if ids is not None and not len(ids) == len(set(ids)) == len(points):
            raise StgraphError(f"ids must be {len(points)} different numbers, one for each person.")
        valid = seen_joints(points, scores)
        poses = np.concatenate([points, (valid if scores is None else scores)[..., None]], -1)
        there = np.flatnonzero(valid.any(1)).tolist()
        return np.where(valid[..., None], poses, 0)[there], None if ids is None else [
            int(ids[i]) for i in there
        ]

    def _identify(self, poses: Floats) -> list[int]:
        known, matches = list(self._people), {}
        if known:
            both = np.concatenate([[person.latest for person in self._people.values()], poses])
            frame = (np.arange(len(both)) >= len(known)).astype(np.int64)
            matches = match_poses(Detections(frame, both[..., :-1], both[..., -1]))
        self._next_id = max([self._next_id, *(identity + 1 for identity in known)])
        ids = []
        for index in range(len(poses)):
            ids.append(known[matches[index]] if index in matches else self._next_id)
            self._next_id += index not in matches
        return ids

    def _window(self, person: _Person) -> Clip:
        points, confidence = person.history[..., :-1], person.history[..., -1]
        clip = without_jumps(Clip(points[None], self.layout, confidence[None]))
        return replace(clip, up=self._up or usual_up(self.layout, clip.dimensions))
