"""A recording of any length, kept in a temporary file and cut out of it a stretch at a time."""

import copy
import os
import pickle
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import IO, Any

import numpy as np

from stgraph.data.reader import NotInPieces, Piece, ReadOptions, apply_options
from stgraph.errors import StgraphError
from stgraph.limits import MAX_KEYPOINTS, check_clip_size, check_frame_numbers, check_limit
from stgraph.skeleton import Clip, Detections
from stgraph.skeleton.tracking import STRETCH, Integers, Tracker, by_presence

_STRETCHES_KEPT = 3


class _Spool:
    """Lists of values, by key, in a file of this process's own."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._places: defaultdict[Hashable, list[int]] = defaultdict(list)

    def add(self, key: Hashable, value: object) -> None:
        self._places[key].append(self._file.seek(0, os.SEEK_END))
        pickle.dump(value, self._file)

    def get(self, key: Hashable) -> Iterator[Any]:
        for place in self._places.get(key, ()):
            self._file.seek(place)
            yield pickle.load(self._file)


class LongClip:
    """The clip that the pieces would make together, with its people numbered as they would be.

    Shapes:
        sightings: [persons], the number of frames in which each is seen
        spans: [persons, 2], each one's first frame, and the one after their last
    """

    def __init__(self, pieces: Iterable[Piece], options: ReadOptions, scratch: IO[bytes]) -> None:
        self._spool, self._options = _Spool(scratch), options
        identified = self._take_in(pieces)
        self.fps = self._empty.fps or options.fps
        self._identified = identified and all(
            self._listed(index).are_identified() for index in self._stretches(0, self.frames)
        )
        self._follow_people()
        self._tracked = lru_cache(_STRETCHES_KEPT)(self._load_tracked)

    @property
    def persons(self) -> int:
        return len(self.sightings)

    def track_id(self, person: int) -> int:
        return int(self._track_ids[person])

    def select(self, persons: list[int]) -> "LongClip":
        """Those persons alone, in that order."""
        chosen, places = copy.copy(self), np.full(self.persons + 1, -1)
        places[persons] = range(len(persons))
        chosen._person, chosen._track_ids = places[self._person], self._track_ids[persons]
        chosen.sightings, chosen.spans = self.sightings[persons], self.spans[persons]
        return chosen

    def cut(self, start: int, stop: int, step: int = 1) -> Clip:
        """As `Clip.cut`, but without the people who are in none of those frames."""
        frames = range(self.frames)[start:stop:step]
        first, parts = self._first + frames.start, [self._empty.detections]
        for index in self._stretches(frames.start, frames.stop):
            stretch, keys = self._tracked(index)
            rows = np.arange(*stretch.frame.searchsorted([first, self._first + frames.stop]))
            rows = rows[
                ((stretch.frame[rows] - first) % step == 0) & (self._person[keys[rows]] >= 0)
            ]
            parts.append(replace(stretch.take(rows), ids=self._person[keys[rows]]))
        found = Detections.join(parts)
        assert found.ids is not None
        there, person = np.unique(found.ids, return_inverse=True)
        piece = self._empty._replace(detections=replace(found, frame=(found.frame - first) // step))
        clip = piece.spread(person, 0, len(frames), tuple(self._track_ids[there].tolist()))
        return apply_options(replace(clip, first_frame=first), self._options)

    def _take_in(self, pieces: Iterable[Piece]) -> bool:
        """Spool the skeletons by their frames. Returns whether all came with ids."""
        sample, settled, identified = None, False, True
        ends: list[int] = []
        counts: Counter[int] = Counter()
        for piece in pieces:
            ends = [*ends, *piece.frames]
            ends = ends and [min(ends), max(ends)]
            check_frame_numbers(*ends or (0, 0))
            identified &= piece.detections.ids is not None
            found = piece.detections.seen()
            if not settled:  # A piece with nobody in it may not know its layout.
                sample, settled = piece, bool(len(found.frame))
            elif len(found.frame) and sample and _form(piece) != _form(sample):
                raise StgraphError(
                    f"frame {found.frame[0]} has other joints or dimensions than those before it"
                )
            for bucket in np.unique(buckets := found.frame // STRETCH).tolist():
                counts[bucket] += len(rows := np.flatnonzero(buckets == bucket))
                keypoints = counts[bucket] * piece.layout.num_joints
                check_limit("people x frames x joints", keypoints, MAX_KEYPOINTS)
                self._spool.add(bucket, found.take(rows))
        if sample is None or not ends:
            raise NotInPieces
        nobody = np.zeros(0, np.int64)
        detections = replace(sample.detections.take(nobody), ids=nobody)
        self._empty = sample._replace(detections=detections, frames=())
        self._first, self.frames = int(ends[0]), int(ends[1] - ends[0] + 1)
        return identified

    def _follow_people(self) -> None:
        tracker = Tracker()
        facts: dict[int, tuple[int, int, int]] = {}  # By id: sightings, first frame and stop.
        for index in self._stretches(0, self.frames):
            if not len(frame := (stretch := self._listed(index)).frame - self._first):
                continue
            crowd = int(np.unique_counts(frame).counts.max())
            check_clip_size(crowd, 1, self._empty.layout.num_joints)
            ids = stretch.ids if self._identified else tracker.follow(stretch)
            assert ids is not None
            self._spool.add(("ids", index), ids)
            for identity in np.unique(ids).tolist():
                own = frame[ids == identity]
                count, first, _ = facts.get(identity, (0, own[0], 0))
                facts[identity] = count + len(own), first, own[-1] + 1
        table = np.array([(key, *facts[key]) for key in sorted(facts)], np.int64).reshape(-1, 4)
        # The spooled ids, in order, and the person that each is, or -1 if they are not selected.
        self._ids, order = table[:, 0], np.arange(len(table))
        self._person: Integers = order if self._identified else by_presence(table[:, 1])
        self._track_ids: Integers = self._ids if self._identified else order
        table = table[self._person.argsort()]
        self.sightings: Integers = table[:, 1]
        self.spans: Integers = table[:, 2:]

    def _stretches(self, start: int, stop: int) -> range:
        return range(start // STRETCH, -(-stop // STRETCH))

    def _listed(self, index: int) -> Detections:
        """One stretch's skeletons, in order of frames."""
        start = self._first + index * STRETCH
        buckets = self._stretches(start, start + STRETCH)
        parts = [part for bucket in buckets for part in self._spool.get(bucket)]
        found = Detections.join([self._empty.detections, *parts])
        rows = np.flatnonzero((start <= found.frame) & (found.frame < start + STRETCH))
        return found.take(rows[found.frame[rows].argsort(kind="stable")])

    def _load_tracked(self, index: int) -> tuple[Detections, Integers]:
        """One stretch's skeletons, and the place of each among `_ids`."""
        ids = next(self._spool.get(("ids", index)), self._ids[:0])
        return self._listed(index), self._ids.searchsorted(ids)


def _form(piece: Piece) -> tuple[object, ...]:
    found = piece.detections
    return piece.layout, found.keypoints.shape[1:], found.confidence is None
