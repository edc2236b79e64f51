"""The contract of a file reader, and the steps that readers share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from stgraph.data.files import File
from stgraph.errors import StgraphError
from stgraph.limits import MAX_COORDINATE, check_clip_size, check_frame_numbers, check_limit
from stgraph.skeleton import Clip, Detections, Layout, Up, convert_layout, get_layout, layouts_with
from stgraph.skeleton.clip import Floats
from stgraph.skeleton.tracking import Integers, listing_rank, track


class ReadOptions(msgspec.Struct, frozen=True):
    """What the user knows and a file may not say.

    `third` is what a third channel of a bare array holds. `as_listed` asks for people in each
    frame's own order, untracked and unfiltered, as other toolboxes read them.
    """

    layout: Layout | None = None
    fps: float | None = None
    up: Up | None = None
    third: Literal["depth", "confidence"] | None = None
    as_listed: bool = False
    likely: Layout | None = None  # Decides between layouts where nothing else does.


class Piece(NamedTuple):
    """Skeletons as a file lists them, not yet tracked: all of a recording's, or some.

    `frames` are the numbers in the file, empty frames included. The first and last are enough.
    """

    detections: Detections
    frames: Sequence[int]
    layout: Layout
    up: Up
    fps: float | None = None
    image_size: tuple[int, int] | None = None

    def assemble(self, options: ReadOptions) -> Clip:
        """A clip of tracked people."""
        detections, frames, track_ids = self.detections, self.frames, None
        first, last = (int(min(frames)), int(max(frames))) if len(frames) else (0, 0)
        check_frame_numbers(first, last)
        crowd, span = int(np.bincount(detections.frame - first).max(initial=0)), last - first + 1
        check_clip_size(crowd, span, self.layout.num_joints)
        if options.as_listed:
            return self.spread(listing_rank(detections.frame), first, span)
        detections = detections.seen()
        if detections.ids is not None and detections.are_identified():
            ids, person = np.unique(detections.ids, return_inverse=True)
            track_ids = tuple(ids.tolist())
        else:
            person = track(detections, first)
        return self._replace(detections=detections).spread(person, first, span, track_ids)

    def spread(
        self, person: Integers, first: int, span: int, track_ids: tuple[int, ...] | None = None
    ) -> Clip:
        """A clip of `span` frames from number `first`, with each skeleton as that `person`."""
        found, persons = self.detections, int(person.max(initial=-1)) + 1
        check_clip_size(persons, span, self.layout.num_joints)
        place = person, found.frame - first

        def dense(values: Floats) -> Floats:
            array = np.zeros((persons, span, *values.shape[1:]), np.float32)
            array[place] = values
            return array

        confidence = None if found.confidence is None else dense(found.confidence)
        details = self.up, self.fps, track_ids, first, self.image_size
        return Clip(dense(found.keypoints), self.layout, confidence, *details)


class NotInPieces(Exception):
    """A reader's word, at any point, that this recording has to be read whole."""


class Reader(ABC):
    """A file format. Its errors give the cause alone: the caller adds the file's name."""

    suffixes: tuple[str, ...] = ()

    def claims(self, head: bytes) -> bool:
        """Whether a file with one of `suffixes`, which begins with `head`, is of this format."""
        return True

    @abstractmethod
    def read(self, file: File, options: ReadOptions) -> Clip: ...

    def read_all(self, file: File, options: ReadOptions) -> Iterator[tuple[str | None, Clip]]:
        """For a format that may hold several clips: each with its name, or None if it is alone."""
        yield None, self.read(file, options)

    def frame_of(self, file: File) -> tuple[str, int] | None:
        """For a format with a file a frame: the clip's name and the frame's number."""
        return None

    def read_frames(self, files: Sequence[File], options: ReadOptions) -> Clip:
        """One clip from the files to which `frame_of` gave the same name."""
        raise NotImplementedError

    def read_pieces(self, file: File, options: ReadOptions) -> Iterator[Piece]:
        """For a format of long recordings: what `read` would assemble, in pieces of any order."""
        raise NotInPieces

    def read_frame_pieces(self, files: Iterable[File], options: ReadOptions) -> Iterator[Piece]:
        """As `read_pieces`, for `read_frames`."""
        raise NotInPieces


def choose_layout(joints: int, options: ReadOptions, usual: Sequence[str] = ()) -> Layout:
    """The layout of a file with that many joints, where its format uses the `usual` ones.

    The user's layout wins if it fits. If it does not and the format decides, the clip is read in
    the format's layout and converted afterwards.
    """
    if options.layout is not None and options.layout.num_joints == joints:
        return options.layout
    fitting = [layout for layout in map(get_layout, usual) if layout.num_joints == joints]
    if not fitting and options.layout is not None:
        raise StgraphError(
            f"it has {joints} joints, but layout {options.layout} has {options.layout.num_joints}"
        )
    if not fitting and options.likely is not None and options.likely.num_joints == joints:
        return options.likely
    fitting = fitting or layouts_with(joints)
    if len(fitting) == 1:
        return fitting[0]
    if not fitting:
        raise StgraphError(f"no known layout has {joints} joints: give a layout file with --layout")
    names = " or ".join(layout.name for layout in fitting)
    raise StgraphError(f"{joints} joints may be {names}: say which with --layout")


def assemble_clip(
    detections: Detections,
    frames: Sequence[int],
    layout: Layout,
    up: Up,
    options: ReadOptions,
) -> Clip:
    """A clip of tracked people. `frames` are the numbers in the file, empty frames included."""
    return Piece(detections, frames, layout, up).assemble(options)


def apply_options(clip: Clip, options: ReadOptions) -> Clip:
    """What holds for a clip of any format: the user's layout, rate and up axis, and the limits."""
    lowest, highest = clip.keypoints.min(initial=0), clip.keypoints.max(initial=0)
    if not -MAX_COORDINATE <= lowest <= highest <= MAX_COORDINATE:
        largest = np.abs(clip.keypoints[clip.valid]).max(initial=0)  # Missing joints hold anything.
        check_limit("a coordinate", largest, MAX_COORDINATE)
        confidence = None if clip.confidence is None else np.where(clip.valid, clip.confidence, 0)
        keypoints = np.where(clip.valid[..., None], clip.keypoints, 0)
        clip = replace(clip, keypoints=keypoints, confidence=confidence)
    if options.layout is not None:
        clip = convert_layout(clip, options.layout)
    if (clip.fps is None and options.fps) or options.up:
        clip = replace(clip, fps=clip.fps or options.fps, up=options.up or clip.up)
    return clip
