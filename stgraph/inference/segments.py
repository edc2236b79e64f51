"""A long recording as labelled stretches of time."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from itertools import groupby, islice
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np

from stgraph.data.long_clip import LongClip
from stgraph.data.prepare import Prepared
from stgraph.errors import StgraphError
from stgraph.inference.jumps import without_jumps
from stgraph.inference.predictor import Predictor
from stgraph.nn.model import Serving
from stgraph.skeleton import Clip

_CELLS_A_WINDOW = 8  # Windows advance by one cell, which is also how finely time is labelled.
_FEWEST_CELLS = 4  # A twitch stirs up to three.
_FRAGMENT_CELLS = 5
_WINDOWS_AT_ONCE = 64
_PAUSE_SHARE = 0.3  # Of the activity that a whole window needs.
LEAST_SCORE = 0.3

Measured = TypeVar("Measured")


class Segment(msgspec.Struct, frozen=True):
    """`start` and `end` are in seconds from the clip's first frame."""

    start: float
    end: float
    label: str
    score: float


class _Run(NamedTuple):
    """Consecutive cells of one class."""

    first: int
    stop: int
    label: int
    score: float


def window_frames(serving: Serving, seconds: float | None, fps: float) -> float:
    """A window's length: by default, as long as the training clips usually were."""
    frames = (serving.clip_seconds if seconds is None else seconds) * fps
    if not 2 <= frames <= 1e6:
        raise StgraphError(f"A window must hold 2 to 1,000,000 frames, not {frames:g}.")
    return frames


def segments(
    predictor: Predictor, clip: Clip | LongClip, seconds: float | None = None
) -> Iterator[Segment]:
    """The actions in a clip, in order. Idle stretches and empty ones get no segment.

    Only a few windows are in memory at a time.
    """
    serving = predictor.spec.serving
    fps = clip.fps or serving.fps
    cell = window_frames(serving, seconds, fps) / _CELLS_A_WINDOW
    cells = math.ceil(clip.frames / cell)
    if not clip.sightings.any():
        return
    # No window sees anyone from a cell that is further than this from them.
    seen, reach = clip.spans[clip.sightings > 0] / cell, _CELLS_A_WINDOW + 1
    near = range(cells)[max(int(seen.min()) - reach, 0) : int(seen.max()) + reach]
    numbered = enumerate(_label_cells(predictor, clip, cell, cells, near), near.start)
    for moving, stretch in groupby(numbered, key=lambda entry: entry[1][0] is not None):
        for run in _absorb_fragments(_runs(stretch)) if moving else ():
            if run.stop - run.first >= min(_FEWEST_CELLS, cells) and run.score >= LEAST_SCORE:
                begin, end = (round(min(edge * cell, clip.frames) / fps, 3) for edge in run[:2])
                yield Segment(begin, end, predictor.spec.classes[run.label], run.score)


def _runs(cells: Iterator[tuple[int, tuple[int | None, float]]]) -> Iterator[_Run]:
    for label, alike in groupby(cells, key=lambda entry: entry[1][0]):
        count, total, last = 0, 0.0, 0
        for last, (_, score) in alike:  # noqa: B007
            count, total = count + 1, total + score
        yield _Run(last + 1 - count, last + 1, label or 0, total / count)


def _absorb_fragments(runs: Iterator[_Run]) -> Iterator[_Run]:
    """An action's first or last moments look like another's. The longer neighbour takes them."""
    held = next(runs)
    for run in runs:
        shorter, longer = sorted((held, run), key=lambda one: one.stop - one.first)
        if held.label == run.label or shorter.stop - shorter.first < _FRAGMENT_CELLS:
            held = longer._replace(first=held.first, stop=run.stop)
        else:
            yield held
            held = run
    yield held


def _label_cells(
    predictor: Predictor, clip: Clip | LongClip, cell: float, cells: int, near: range
) -> Iterator[tuple[int | None, float]]:
    """The class and score of each cell that is `near`, by a vote of the windows that cover it."""
    windows = _covering(predictor, predictor.score, clip, cell, cells, near, _CELLS_A_WINDOW)
    halves = _covering(predictor, predictor.movement, clip, cell, cells, near, _CELLS_A_WINDOW // 2)
    for scored, moved in zip(windows, halves, strict=True):
        active = [found for found in scored if found and predictor.is_active(found)]
        # A cell beside an action shares windows with it, but a window to its other side is still.
        if len(active) < len(scored) - 1:
            yield None, 0.0
            continue
        # The window that holds a whole action is the surest, and outvotes those that cut it.
        weights = [found.scores.max() ** 4 for found in active]
        scores = np.average([found.scores for found in active], 0, weights)
        label = int(scores.argmax())
        # In a pause no longer than a window, only the half windows are still.
        paused = sorted(moved)[1] < _PAUSE_SHARE * predictor.spec.serving.activity_bar(label)
        yield (None, 0.0) if paused else (label, float(scores[label]))


def _covering(
    predictor: Predictor,
    measure: Callable[[list[Prepared | None]], list[Measured]],
    clip: Clip | LongClip,
    cell: float,
    cells: int,
    near: range,
    length: int,
) -> Iterator[list[Measured]]:
    """For each cell, what `measure` gives for the windows of `length` cells that cover it."""
    half, recent = length // 2, deque[Measured](maxlen=length)
    starts = range(near.start + 1 - length, near.stop)
    firsts = (max(min(first, cells - half), -half) for first in starts)
    while batch := list(islice(firsts, _WINDOWS_AT_ONCE)):
        distinct = sorted(set(batch))  # No window overhangs the clip by more than half.
        cuts = (clip.cut(round(max(at, 0) * cell), round((at + length) * cell)) for at in distinct)
        prepared = [
            predictor.prepare(without_jumps(_present(cut))) if is_mostly_there(cut) else None
            for cut in cuts
        ]
        measured = dict(zip(distinct, measure(prepared), strict=True))
        for first in batch:
            recent.append(measured[first])
            if len(recent) == length:
                yield list(recent)


def _present(window: Clip) -> Clip:
    """Without those who are elsewhere in the recording: a profile would give them places."""
    there = np.flatnonzero(window.sightings)
    return window if len(there) == window.persons else window.select(there.tolist())


def is_mostly_there(window: Clip) -> bool:
    """Whether someone's first and last sighting span half of the window."""
    seen = np.flatnonzero(window.present.any(0))
    return bool(len(seen) and 2 * (seen[-1] - seen[0] + 1) >= window.frames)
