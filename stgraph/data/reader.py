"""The contract of a file reader, and the steps that readers share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
import numpy as np

from stgraph.data.files import File
from stgraph.errors import StgraphError
from stgraph.limits import MAX_FRAME_NUMBER, check_clip_size, check_limit
from stgraph.skeleton import Clip, Detections, Layout, Up, get_layout, layouts_with
from stgraph.skeleton.tracking import listing_rank, track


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
    first, last = (min(frames), max(frames)) if len(frames) else (0, 0)
    if first < 0:
        raise StgraphError(f"it has a negative frame number, {first}")
    check_limit("a frame number", last, MAX_FRAME_NUMBER)
    span, joints = last - first + 1, layout.num_joints
    check_clip_size(0, span, joints)
    check_clip_size(int(np.bincount(detections.frame - first).max(initial=0)), span, joints)
    track_ids = None
    if options.as_listed:
        person = listing_rank(detections.frame)
    else:
        detections = detections.seen()
        if detections.ids is not None and detections.are_identified():
            ids, person = np.unique(detections.ids, return_inverse=True)
            track_ids = tuple(ids.tolist())
        else:
            person = track(detections, first)
    persons = int(person.max(initial=-1)) + 1
    check_clip_size(persons, span, joints)
    keypoints = np.zeros((persons, span, *detections.keypoints.shape[1:]), np.float32)
    keypoints[person, detections.frame - first] = detections.keypoints
    confidence = None
    if detections.confidence is not None:
        confidence = np.zeros((persons, span, joints), np.float32)
        confidence[person, detections.frame - first] = detections.confidence
    return Clip(keypoints, layout, confidence, up, track_ids=track_ids, first_frame=int(first))
