"""Following people from frame to frame, whatever order a file lists them in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby
from typing import cast

import numpy as np
from numpy.typing import NDArray

from stgraph.limits import MAX_PERSONS, check_limit
from stgraph.skeleton.clip import Floats, any_joint, seen_joints

Integers = NDArray[np.int64]

# Frames for which someone who is out of sight keeps their place from distant newcomers.
PATIENCE = 30
STRETCH = 2048  # Frames that are tracked at a time.
_SIZES_A_BODY = 3  # A body's size, in root mean square distances of its joints from their centre.
_FAR = int(np.float32(1).view(np.int32)) << 32  # A cost of 1, packed above an index.
_RUNS_AT_ONCE = 64
_PAIRS_AT_ONCE = 8192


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

    @classmethod
    def join(cls, parts: Sequence["Detections"]) -> "Detections":
        """End to end. They have ids only if every part has."""
        scores = [part.confidence for part in parts if part.confidence is not None]
        ids = [part.ids for part in parts if part.ids is not None]
        return cls(
            np.concatenate([part.frame for part in parts]),
            np.concatenate([part.keypoints for part in parts]),
            np.concatenate(scores) if scores else None,
            np.concatenate(ids) if len(ids) == len(parts) else None,
        )

    def seen(self) -> "Detections":
        """Those that hold a valid joint."""
        seen = any_joint(self.valid)
        return self if seen.all() else self.take(np.flatnonzero(seen))

    def are_identified(self) -> bool:
        """Ids identify people if none is negative and none stands twice in a frame."""
        if self.ids is None or self.ids.min(initial=0) < 0:
            return False
        order = np.lexsort((self.ids, self.frame))
        frame, ids = self.frame[order], self.ids[order]
        return not ((frame[1:] == frame[:-1]) & (ids[1:] == ids[:-1])).any()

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


def track(detections: Detections, first: int) -> Integers:
    """A person number for each detection of a clip that starts at frame `first`.

    The longest seen is 0. Each detection must hold a valid joint.
    """
    frame, tracker = detections.frame, Tracker()
    if frame.max(initial=first) < first + STRETCH and (frame[1:] >= frame[:-1]).all():
        person = tracker.follow(detections)
    else:
        order, person = np.argsort(frame, kind="stable"), np.empty_like(frame)
        edges = np.flatnonzero(np.diff((frame[order] - first) // STRETCH)) + 1
        for index in np.split(order, edges):
            person[index] = tracker.follow(detections.take(index))
    return by_presence(np.bincount(person))[person]


def by_presence(sightings: Integers) -> Integers:
    """Each person's rank by their number of sightings, from 0 for the most."""
    return (-sightings).argsort(kind="stable").argsort()


class Tracker:
    """Follows people through a recording, a stretch at a time. It keeps each one's last pose."""

    def __init__(self) -> None:
        self._before: tuple[Detections, Integers] | None = None

    def follow(self, stretch: Detections) -> Integers:
        """A person number for each detection. They are in order of frames, after all earlier."""
        known = 0
        if self._before is not None:
            earlier, person = self._before
            last = len(person) - 1 - np.unique(person[::-1], return_index=True)[1]
            known, stretch = len(last), Detections.join([earlier.take(last), stretch])
        frame = stretch.frame
        person = np.zeros_like(frame)
        if known > 1 or (frame[1:] == frame[:-1]).any():
            poses = _Poses(stretch)
            # Sorting by position makes ties, and so the result, independent of the listing order.
            order = _by_position(frame, poses.centre)
            frame = frame[order]
            previous = _predecessors(poses, order, frame)
            previous[:known] = range(known)
            person[order] = _join_runs(poses, order, frame, previous, known)
        self._before = stretch, person
        return person[known:]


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
        ones = np.ones(joints, np.float32)
        self.seen = detections.valid.astype(np.float32)
        spread_seen, visible = self.seen @ by_joint.T, self.seen @ ones
        flat = detections.keypoints.reshape(count, -1)
        flat = (
            flat if np.isfinite(flat).all() else np.nan_to_num(flat, posinf=0, neginf=0)
        ) * spread_seen
        self.centre = flat @ by_axis / visible[:, None]
        flat -= spread_seen * (by_axis @ self.centre[0])  # Near the origin, float32 loses less.
        squares = np.square(flat) @ by_joint
        offset = sum(np.square(axis - axis[0]) for axis in self.centre.T)
        spread = squares @ ones / visible - offset
        self.area = _SIZES_A_BODY**2 * np.maximum(spread, max(spread.sum() / count, 1e-20))
        # |a - b|^2, summed over the joints that both have, is left[a] . right[b].
        self.left = np.concatenate([squares, self.seen, -2 * flat], 1)
        self.right = np.concatenate([self.seen, squares, flat], 1)

    def between(self, these: Integers, those: Integers) -> Floats:
        """Every one of `these` to every one of `those`: [these, those]."""
        squared = self.left.take(these, 0) @ self.right.take(those, 0).T
        shared = self.seen.take(these, 0) @ self.seen.take(those, 0).T
        return self._scaled(squared, shared, these[:, None], those)

    def pairwise(self, these: Integers, those: Integers) -> Floats:
        """Each of `these` to the one of `those` in its place."""
        left, right = self.left.take(these, 0), self.right.take(those, 0)
        joints = self.seen.shape[1]
        shared = np.vecdot(left[:, joints : 2 * joints], right[:, :joints])
        return self._scaled(np.einsum("pf,pf->p", left, right), shared, these, those)

    def _scaled(self, squared: Floats, shared: Floats, these: Integers, those: Integers) -> Floats:
        mean = np.abs(squared) / np.maximum(shared, 1)
        if not shared.all():
            apart = sum(np.square(axis.take(these) - axis.take(those)) for axis in self.centre.T)
            np.putmask(mean, shared == 0, apart)
        mean /= np.maximum(self.area.take(these), self.area.take(those))
        return np.sqrt(mean, out=mean)


@cache
def _summing_matrices(joints: int, axes: int) -> tuple[Floats, Floats]:
    """[joints * axes, axes] and [joints * axes, joints]."""
    return np.tile(np.eye(axes, dtype=np.float32), (joints, 1)), np.eye(
        joints, dtype=np.float32
    ).repeat(axes, 0)


def _by_position(frame: Integers, centre: Floats) -> Integers:
    """The order by frame, then x, y and z. NumPy sorts a complex number's two parts at once."""
    keys = frame + 1j * centre[:, 0]
    order = keys.argsort(kind="stable")
    keys = keys[order]
    return np.lexsort((*centre.T[::-1], frame)) if (keys[1:] == keys[:-1]).any() else order


def _predecessors(poses: _Poses, order: Integers, frame: Integers) -> Integers:
    """For each sorted detection, its match in the previous occupied frame, or itself."""
    bounds = np.concatenate([[0], (frame[1:] != frame[:-1]).nonzero()[0] + 1, [len(frame)]])
    counts, previous = bounds[1:] - bounds[:-1], np.arange(len(frame))
    step = max(1, _PAIRS_AT_ONCE * len(counts) // int(counts @ counts))
    for first in range(1, len(counts), step):
        stop = min(first + step, len(counts))
        # Each detection of these frames is paired with every one of the frame before its own.
        before = np.arange(first - 1, stop - 1).repeat(counts[first:stop])
        later, choices = slice(bounds[first], bounds[stop]), counts[before]
        starts = choices.cumsum() - choices
        earlier = np.arange(starts[-1] + choices[-1]) + (bounds[before] - starts).repeat(choices)
        # Beyond one body size all pairs cost the same, so a stray figure displaces no one.
        costs = np.minimum(poses.pairwise(order[later].repeat(choices), order[earlier]), 1)
        best = np.minimum.reduceat(costs.view(np.int32).astype(np.int64) << 32 | earlier, starts)
        near, nearest = best < _FAR, best & 0xFFFFFFFF
        # Where no two want the same predecessor, nearest is already the best assignment.
        wanted = nearest - bounds[first - 1]
        disputed = np.bincount(before, near & (np.bincount(wanted, near)[wanted] > 1)) > 0
        if len(contested := disputed.nonzero()[0]):
            tops, heights = bounds[contested + 1] - later.start, counts[contested + 1]
            blocks = np.array([starts[tops], heights, counts[contested]]).T.tolist()
            assign = _assign()
            solved = [assign(costs[at : at + h * w].reshape(h, w)) for at, h, w in blocks]
            rows, columns = map(np.concatenate, zip(*solved, strict=True))
            rows += tops.repeat(np.minimum(heights, counts[contested]))
            near &= ~disputed[before]
            chosen = starts[rows] + columns
            near[rows], nearest[rows] = costs[chosen] < 1, earlier[chosen]
        np.putmask(previous[later], near, nearest)
    return previous


def _join_runs(
    poses: _Poses, order: Integers, frame: Integers, previous: Integers, known: int
) -> Integers:
    """Give each unbroken run of matches to the nearest person out of sight, or to a new one.

    The first `known` detections are the last poses of persons 0, 1, ..., and each opens a run.
    """
    opens, head = previous == np.arange(len(previous)), previous
    for _ in range(int(frame[-1] - frame[0]).bit_length()):
        head = head.take(head)
    heads, run = opens.nonzero()[0], (opens.cumsum() - 1)[head]
    tails = np.empty_like(heads)
    tails[run] = np.arange(len(run))  # The last write stays.
    begin, end = frame[heads].tolist(), frame[tails].tolist()
    heads, tails = order[heads], order[tails]
    owner: list[int] = heads[:known].tolist() + [-1] * (len(heads) - known)
    latest = sorted(range(known), key=owner.__getitem__)  # Each person's latest run.
    for first in range(known, len(heads), _RUNS_AT_ONCE):
        block = range(first, min(first + _RUNS_AT_ONCE, len(heads)))
        column = {earlier: index for index, earlier in enumerate([*latest, *block])}
        cost_of = poses.between(heads[first : block.stop], tails[list(column)]).item
        for now, together in groupby(block, begin.__getitem__):
            runs, offers = list(together), []
            for person, last in enumerate(latest):
                if (absence := now - end[last]) > 0:
                    for new in runs:
                        if (cost := cost_of(new - first, column[last])) < 1 or absence > PATIENCE:
                            offers.append((cost, new, person))
            offers.sort()
            for _, new, person in offers:
                if owner[new] < 0 and latest[person] < runs[0]:
                    owner[new], latest[person] = person, new
            for new in runs:
                if owner[new] < 0:
                    owner[new] = len(latest)
                    latest.append(new)
        check_limit("the number of people", len(latest), MAX_PERSONS)
    return np.asarray(np.take(owner, run))


@cache
def _assign() -> Callable[[Floats], tuple[Integers, Integers]]:
    """SciPy's solver, imported when first needed: that takes longer than reading most files."""
    from scipy.optimize import linear_sum_assignment

    return cast(Callable[[Floats], tuple[Integers, Integers]], linear_sum_assignment)
