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
_PAIRS_AT_ONCE = 4096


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
    if np.diff(np.sort(detections.frame)).all():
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
    costs = _Poses(detections).between(earlier, later).clip(max=1)
    pairs = zip(*_assign()(costs), strict=True)
    return {int(column): int(row) for row, column in pairs if costs[row, column] < 1}


class _Poses:
    """Distances between detections, in body sizes.

    A distance is the root mean square over the joints that both have, else that of the centres.
    """

    def __init__(self, detections: Detections) -> None:
        count, joints, axes = detections.keypoints.shape
        # Sums over a short axis are written as products, which NumPy does far faster.
        by_axis, by_joint = _summing_matrices(joints, axes)
        self.seen = detections.valid.astype(np.float32)
        spread_seen, visible = self.seen @ by_joint.T, self.seen @ np.ones(joints, np.float32)
        flat = detections.keypoints.reshape(count, -1)
        flat = (
            flat if np.isfinite(flat).all() else np.nan_to_num(flat, posinf=0, neginf=0)
        ) * spread_seen
        self.centre = flat @ by_axis / visible[:, None]
        flat -= spread_seen * (by_axis @ self.centre[0])  # Near the origin, float32 loses less.
        squares = np.square(flat) @ by_joint
        offset = np.square(self.centre - self.centre[0]) @ np.ones(axes, np.float32)
        spread = squares @ np.ones(joints, np.float32) / visible - offset
        self.area = _SIZES_A_BODY**2 * np.maximum(spread, max(spread.mean(), 1e-20))
        # |a - b|^2, summed over the joints that both have, is left[a] . right[b].
        self.left = np.concatenate([squares, self.seen, -2 * flat], 1)
        self.right = np.concatenate([self.seen, squares, flat], 1)

    def between(self, these: Integers, those: Integers) -> Floats:
        """Every one of `these` to every one of `those`: [these, those]."""
        squared, shared = (
            self.left[these] @ self.right[those].T,
            self.seen[these] @ self.seen[those].T,
        )
        return self._scaled(squared, shared, these[:, None], those)

    def pairwise(self, these: Integers, those: Integers) -> Floats:
        """Each of `these` to the one of `those` in its place."""
        left, right, joints = (
            self.left.take(these, 0),
            self.right.take(those, 0),
            self.seen.shape[1],
        )
        shared = np.einsum("pj,pj->p", left[:, joints : 2 * joints], right[:, :joints])
        return self._scaled(np.einsum("pf,pf->p", left, right), shared, these, those)

    def _scaled(self, squared: Floats, shared: Floats, these: Integers, those: Integers) -> Floats:
        mean = np.abs(squared) / np.maximum(shared, 1)
        if not shared.all():
            apart = sum(np.square(axis[these] - axis[those]) for axis in self.centre.T)
            mean = np.where(shared > 0, mean, apart)
        return np.asarray(
            np.sqrt(mean / np.maximum(self.area[these], self.area[those])), np.float32
        )


@cache
def _summing_matrices(joints: int, axes: int) -> tuple[Floats, Floats]:
    """[joints * axes, axes] and [joints * axes, joints]."""
    return np.tile(np.eye(axes, dtype=np.float32), (joints, 1)), np.eye(
        joints, dtype=np.float32
    ).repeat(axes, 0)


def _predecessors(poses: _Poses, order: Integers, frame: Integers) -> Integers:
    """For each sorted detection, its match in the previous occupied frame, or itself."""
    bounds = np.concatenate([[0], np.flatnonzero(frame[1:] != frame[:-1]) + 1, [len(frame)]])
    counts, previous = bounds[1:] - bounds[:-1], np.arange(len(frame))
    step = max(1, _PAIRS_AT_ONCE * len(counts) // int(counts @ counts))
    for first in range(1, len(counts), step):
        frames = np.arange(first, min(first + step, len(counts)))
        # Each detection of these frames is paired with every one of the frame before its own.
        own = np.repeat(frames, counts[frames])
        later, choices = np.arange(len(own)) + bounds[first], counts[own - 1]
        starts = choices.cumsum() - choices
        earlier = np.arange(starts[-1] + choices[-1]) + np.repeat(bounds[own - 1] - starts, choices)
        # Beyond one body size all pairs cost the same, so a stray figure displaces no one.
        costs = np.minimum(poses.pairwise(order[later].repeat(choices), order[earlier]), 1)
        best = np.minimum.reduceat(costs.view(np.int32).astype(np.int64) << 32 | earlier, starts)
        near, nearest = best >> 32 < np.float32(1).view(np.int32), best & 0xFFFFFFFF
        previous[later[near]] = nearest[near]
        # Where no two want the same predecessor, nearest is already the best assignment.
        wanted = nearest - bounds[first - 1]
        contested = near & (np.bincount(wanted, near)[wanted] > 1)
        for index in set(own[contested].tolist()):
            before, here, after = bounds[index - 1 : index + 2].tolist()
            block = costs[starts[here - later[0]] :][: (after - here) * (here - before)]
            block = block.reshape(after - here, -1)
            matches = list(range(here, after))
            for row, column in zip(*(side.tolist() for side in _assign()(block)), strict=True):
                if block.item(row, column) < 1:
                    matches[row] = before + column
            previous[here:after] = matches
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
        costs = poses.between(order[heads[block.start : block.stop]], order[tails[list(column)]])
        for now, together in groupby(block, begin.__getitem__):
            runs = list(together)
            given: dict[int, int] = {}
            offers = [
                (cost, new, person)
                for person, last in enumerate(latest)
                if end[last] < now
                for new in runs
                if (cost := costs.item(new - first, column[last])) < 1 or now - end[last] > PATIENCE
            ]
            for _, new, person in sorted(offers):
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
