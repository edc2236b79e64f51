"""Following people from frame to frame, whatever order a file lists them in."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stgraph.skeleton.clip import Floats, seen_joints

Integers = NDArray[np.int64]

# Frames for which someone who is out of sight keeps their place from distant newcomers.
PATIENCE = 30
_FAR = 1e6  # The cost of a forbidden match; a cost of 1 is one body's size.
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
    if not listing_rank(detections.frame).any():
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
    from scipy.optimize import linear_sum_assignment

    earlier, later = (np.flatnonzero(detections.frame == frame) for frame in (0, 1))
    costs = _Poses(detections).distances(earlier, later).clip(max=1)
    pairs = zip(*linear_sum_assignment(costs), strict=True)
    return {int(column): int(row) for row, column in pairs if costs[row, column] < 1}


class _Poses:
    """Distances between detections, in body sizes."""

    def __init__(self, detections: Detections) -> None:
        valid = seen_joints(detections.keypoints, detections.confidence)
        points = np.where(valid[:, None], detections.keypoints.transpose(0, 2, 1), 0)
        self.seen = valid.astype(np.float32)  # [detections, joints]
        count = self.seen.sum(1, keepdims=True)
        self.centre = points.sum(2) / count
        points = (points - np.median(self.centre, 0)[:, None]) * self.seen[:, None]
        squares = np.einsum("ndj,ndj->nj", points, points)
        spread = squares.sum(1) / count[:, 0] - np.square(points.sum(2) / count).sum(1)
        size = 3 * np.sqrt(spread.clip(0))
        self.size = np.maximum(size, max(np.median(size), 1e-12))
        # |a - b|^2, summed over the joints that both have, is left[a] . right[b].
        flat = points.reshape(len(points), -1)
        self.left = np.concatenate([squares, self.seen, -2 * flat], 1)
        self.right = np.concatenate([self.seen, squares, flat], 1)

    def distances(self, earlier: Integers, later: Integers) -> Floats:
        """Root mean square over shared joints, else between centres: [..., earlier, later]."""
        shared = self.seen[earlier] @ self.seen[later].swapaxes(-1, -2)
        squared = (self.left[earlier] @ self.right[later].swapaxes(-1, -2)) / shared.clip(1)
        if (apart := np.nonzero(shared == 0))[0].size:
            offset = self.centre[earlier[apart[:-1]]] - self.centre[later[*apart[:-2], apart[-1]]]
            squared[apart] = np.square(offset).sum(-1)
        size = np.maximum(self.size[earlier][..., None], self.size[later][..., None, :])
        return np.asarray(np.sqrt(squared.clip(0)) / size)


def _predecessors(poses: _Poses, order: Integers, frame: Integers) -> Integers:
    """For each sorted detection, its match in the previous occupied frame, or itself."""
    from scipy.optimize import linear_sum_assignment

    _, starts, counts = np.unique(frame, return_index=True, return_counts=True)
    places = np.arange(counts.max())
    filled = places < counts[:, None]  # [frames, places]
    members = np.where(filled, starts[:, None] + places, starts[:, None])
    previous = np.arange(len(frame))
    block = max(1, _COSTS_AT_ONCE // (len(places) * max(len(places), poses.left.shape[1])))
    for first in range(0, len(starts) - 1, block):
        here, there = members[first : first + block + 1], filled[first : first + block + 1]
        costs = poses.distances(order[here[:-1]], order[here[1:]])
        # Beyond one body size all pairs cost the same, so a stray figure displaces no one.
        costs = np.where(there[:-1, :, None] & there[1:, None, :], costs.clip(max=1), 1)
        nearest = costs.argmin(1)  # [frames, later places]
        near = costs.min(1) < 1
        # Where no two want the same predecessor, nearest is already the best assignment.
        wanted = np.sort(np.where(near, nearest, -1 - places), 1)
        for step in np.flatnonzero((wanted[:, 1:] == wanted[:, :-1]).any(1)):
            nearest[step] = linear_sum_assignment(costs[step].T)[1]
            near[step] = costs[step, nearest[step], places] < 1
        previous[here[1:][near]] = np.take_along_axis(here[:-1], nearest, 1)[near]
    return previous


def _join_runs(poses: _Poses, order: Integers, frame: Integers, previous: Integers) -> Integers:
    """Give each unbroken run of matches to someone who is out of sight, or to a new person."""
    from scipy.optimize import linear_sum_assignment

    head = previous
    while not np.array_equal(head, further := head[head]):
        head = further
    heads, run = np.unique(head, return_inverse=True)
    tails = np.zeros_like(heads)
    np.maximum.at(tails, run, np.arange(len(run)))
    owner = np.full(len(heads), -1)
    last_seen = np.empty(len(heads), np.int64)  # Each person's latest detection.
    persons = 0
    begins, bounds = np.unique(frame[heads], return_index=True)
    for begin, low, high in zip(begins, bounds, [*bounds[1:], len(heads)], strict=True):
        gap = begin - frame[last_seen[:persons]]
        if (away := np.flatnonzero(gap > 0)).size:
            costs = poses.distances(order[last_seen[away]], order[heads[low:high]])
            costs[(costs > 1) & (gap[away, None] <= PATIENCE)] = _FAR
            rows, columns = linear_sum_assignment(costs.clip(max=_FAR))
            allowed = costs[rows, columns] < _FAR
            owner[low + columns[allowed]] = away[rows[allowed]]
        for index in range(low, high):
            if owner[index] < 0:
                owner[index], persons = persons, persons + 1
            last_seen[owner[index]] = tails[index]
    return owner[run]
