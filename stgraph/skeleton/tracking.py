"""Following people from frame to frame, whatever order a file lists them in."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby
from typing import cast

import numpy as np
from numpy.typing import NDArray

from stgraph.limits import MAX_PERSONS, check_limit
from stgraph.skeleton.clip import Floats, seen_joints

Integers = NDArray[np.int64]

# Frames for which someone who is out of sight keeps their place from distant newcomers.
PATIENCE = 30
_SIZES_A_BODY = 3  # A body's size, in root mean square distances of its joints from their centre.
_RUNS_AT_ONCE = 64
_COSTS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Detections:
    """Skeletons as pose estimators list them: each in a frame, with or without an identity.

    Shapes:
        frame, ids: [detections]
        keypoints: [detections, joints, 2 or 3]
        confidence: [detections, joints]
    """

    frame: Integers
    keypoints: Floats
    confidence: Floats | None = None
    ids: Integers | None = None

    @cached_property
    def valid(self) -> NDArray[np.bool_]:
        return seen_joints(self.keypoints, self.confidence)

    def take(self, index: Integers) -> "Detections":
        return Detections(
            self.frame[index],
            self.keypoints[index],
            None if self.confidence is None else self.confidence[index],
            None if self.ids is None else self.ids[index],
        )


def listing_rank(frame: Integers) -> Integers:
    """Each detection's place among those of its frame."""
    order = np.argsort(frame, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(frame)) - np.searchsorted(frame[order], frame[order])
    return rank


def track(detections: Detections) -> Integers:
    """A person number for each detection: the longest seen is 0. Each must hold a valid joint."""
    if len(np.unique(detections.frame)) == len(detections.frame):
        return np.zeros_like(detections.frame)
    poses = _Poses(detections)
    # Sorting by position makes ties, and so the result, independent of the listing order.
    order = np.lexsort((*poses.centre.T[::-1], detections.frame))
    frame = detections.frame[order]
    person = _join_runs(poses, order, frame, _predecessors(poses, order, frame))
    by_presence = np.argsort(-np.bincount(person), kind="stable")
    numbered = np.empty_like(person)
    numbered[order] = np.argsort(by_presence)[person]
    return numbered


def match_poses(detections: Detections) -> dict[int, int]:
    """For detections of frames 0 and 1: each matched place in frame 1, with its place in 0."""
    earlier, later = (np.flatnonzero(detections.frame == frame) for frame in (0, 1))
    costs = _Poses(detections).distances(earlier, later).clip(max=1)
    pairs = zip(*_assign()(costs), strict=True)
    return {int(column): int(row) for row, column in pairs if costs[row, column] < 1}


class _Poses:
    """Distances between detections, in body sizes."""

    def __init__(self, detections: Detections) -> None:
        count, joints, axes = detections.keypoints.shape
        # Coordinates run down the first axis, so that every operation is on long rows.
        seen = np.ascontiguousarray(detections.valid.T)
        points = np.where(seen, detections.keypoints.transpose(2, 1, 0), 0).astype(
            np.float32, order="C"
        )
        weight = seen.astype(np.float32)
        visible = weight.sum(0)
        centre = points.sum(1) / visible
        middle = centre.mean(1, keepdims=True)
        points -= middle[:, None] * weight
        squares = np.square(points).sum(0)
        spread = squares.sum(0) / visible - np.square(centre - middle).sum(0)
        self.centre = centre.T
        self.area = _SIZES_A_BODY**2 * np.maximum(spread, max(spread.mean(), 1e-20))
        # |a - b|^2, summed over the joints that both have, is left[a] . right[b].
        flat = points.reshape(axes * joints, count)
        self.left = np.concatenate([squares, weight, -2 * flat]).T.copy()
        self.right = np.concatenate([weight, squares, flat]).T.copy()
        self.joints = joints

    def distances(self, earlier: Integers, later: Integers) -> Floats:
        """Root mean square over shared joints, else between centres: [..., earlier, later]."""
        left, right = self.left.take(earlier, 0), self.right.take(later, 0).swapaxes(-1, -2)
        shared = left[..., self.joints : 2 * self.joints] @ right[..., : self.joints, :]
        squared = left @ right / np.maximum(shared, 1)
        if not shared.all():
            apart = np.nonzero(shared == 0)
            offset = self.centre[earlier[apart[:-1]]] - self.centre[later[*apart[:-2], apart[-1]]]
            squared[apart] = np.einsum("nd,nd->n", offset, offset)
        area = np.maximum(self.area[earlier][..., None], self.area[later][..., None, :])
        return np.asarray(np.sqrt(np.abs(squared) / area))


def _predecessors(poses: _Poses, order: Integers, frame: Integers) -> Integers:
    """For each sorted detection, its match in the previous occupied frame, or itself."""
    starts = np.flatnonzero(np.diff(frame, prepend=frame[0] - 1))
    counts = np.diff(starts, append=len(frame))
    places = np.arange(counts.max())
    filled = places < counts[:, None]  # [frames, places]
    members = np.where(filled, starts[:, None] + places, starts[:, None])
    previous = np.arange(len(frame))
    block = max(1, _COSTS_AT_ONCE // (len(places) * max(len(places), poses.left.shape[1])))
    for first in range(0, len(starts) - 1, block):
        here, there = members[first : first + block + 1], filled[first : first + block + 1]
        costs = poses.distances(order[here[1:]], order[here[:-1]])  # [frames, later, earlier]
        # Beyond one body size all pairs cost the same, so a stray figure displaces no one.
        costs = np.where(there[1:, :, None] & there[:-1, None, :], np.minimum(costs, 1), 1)
        nearest = costs.argmin(2)
        step = np.arange(len(costs))[:, None]
        # Where no two want the same predecessor, nearest is already the best assignment.
        wanted = np.sort(np.where(costs[step, places, nearest] < 1, nearest, -1 - places), 1)
        if (contested := np.flatnonzero((wanted[:, 1:] == wanted[:, :-1]).any(1))).size:
            nearest[contested] = [columns for _, columns in map(_assign(), costs[contested])]
        near = costs[step, places, nearest] < 1
        previous[here[1:][near]] = here[step, nearest][near]
    return previous


def _join_runs(poses: _Poses, order: Integers, frame: Integers, previous: Integers) -> Integers:
    """Give each unbroken run of matches to the nearest person out of sight, or to a new one."""
    head = previous
    while not np.array_equal(head, further := head[head]):
        head = further
    opens = previous == np.arange(len(previous))
    heads, run = np.flatnonzero(opens), (opens.cumsum() - 1)[head]
    tails = np.empty_like(heads)
    tails[run] = np.arange(len(run))  # The last write stays.
    begin, end = frame[heads].tolist(), frame[tails].tolist()
    owner: list[int] = []
    latest: list[int] = []  # Each person's latest run.
    for first in range(0, len(heads), _RUNS_AT_ONCE):
        block = range(first, min(first + _RUNS_AT_ONCE, len(heads)))
        column = {earlier: index for index, earlier in enumerate([*latest, *block])}
        costs = poses.distances(order[heads[block.start : block.stop]], order[tails[list(column)]])
        for _, together in groupby(block, begin.__getitem__):
            runs = list(together)
            now = begin[runs[0]]
            away = [(person, last) for person, last in enumerate(latest) if end[last] < now]
            offers = sorted(
                (cost, new, person)
                for new in runs
                for person, last in away
                if (cost := costs.item(new - first, column[last])) < 1 or now - end[last] > PATIENCE
            )
            given: dict[int, int] = {}
            for _, new, person in offers:
                if new not in given and latest[person] < runs[0]:
                    given[new], latest[person] = person, new
            for new in runs:
                owner.append(given.get(new, len(latest)))
                if new not in given:
                    latest.append(new)
            check_limit("the number of people", len(latest), MAX_PERSONS)
    return np.asarray(np.take(owner, run))


@cache
def _assign() -> Callable[[Floats], tuple[Integers, Integers]]:
    """SciPy's solver, imported when first needed: that takes longer than reading most files."""
    from scipy.optimize import linear_sum_assignment

    return cast(Callable[[Floats], tuple[Integers, Integers]], linear_sum_assignment)
