"""One recording of one or more people."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stgraph.errors import StgraphError
from stgraph.skeleton.layout import Layout

# The axis that points up: "-y" in images, "y" for Kinect.
Up: TypeAlias = Literal["y", "-y", "z"]
Floats: TypeAlias = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Clip:
    """Keypoints as a file gave them. A missing joint or an absent person is all zeros.

    Shapes:
        keypoints: [persons, frames, joints, 2 or 3]
        confidence: [persons, frames, joints]
    """

    keypoints: Floats
    layout: Layout
    confidence: Floats | None = None
    up: Up = "y"
    fps: float | None = None
    track_ids: tuple[int, ...] | None = None
    first_frame: int = 0  # The number that the file gives to frame 0.
    image_size: tuple[int, int] | None = None  # Width and height.
    layout_guessed: bool = False  # From the number of joints alone.
    false_bodies: int = 0  # Bodies that the reader judged to be no person, and dropped.

    def __post_init__(self) -> None:
        shape = self.keypoints.shape
        if len(shape) != 4 or shape[3] not in (2, 3):
            raise StgraphError(f"keypoints must be [persons, frames, joints, 2 or 3], not {shape}")
        if shape[2] != self.layout.num_joints:
            raise StgraphError(
                f"it has {shape[2]} joints, but layout {self.layout} has {self.layout.num_joints}"
            )
        if self.confidence is not None and self.confidence.shape != shape[:3]:
            raise StgraphError(f"confidence must be {shape[:3]}, not {self.confidence.shape}")

    @property
    def persons(self) -> int:
        return int(self.keypoints.shape[0])

    @property
    def frames(self) -> int:
        return int(self.keypoints.shape[1])

    @property
    def dimensions(self) -> int:
        return int(self.keypoints.shape[3])

    @cached_property
    def valid(self) -> NDArray[np.bool_]:
        """Which joints were seen: [persons, frames, joints]."""
        return seen_joints(self.keypoints, self.confidence)

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        """Who is in which frame: [persons, frames]."""
        return any_joint(self.valid)

    @property
    def sightings(self) -> NDArray[np.int64]:
        """The number of frames in which each person is seen: [persons]."""
        return np.asarray(self.present.sum(1))

    @property
    def spans(self) -> NDArray[np.int64]:
        """Each one's first frame and the one after their last, if they are seen: [persons, 2]."""
        return np.array([self.present.argmax(1), self.frames - self.present[:, ::-1].argmax(1)]).T

    def track_id(self, person: int) -> int:
        """The file's id for that person, or else their place in the clip."""
        return person if self.track_ids is None else self.track_ids[person]

    def cut(self, start: int, stop: int, step: int = 1) -> "Clip":
        """The frames from `start` up to, but without, `stop`."""
        return replace(
            self,
            keypoints=self.keypoints[:, start:stop:step],
            confidence=None if self.confidence is None else self.confidence[:, start:stop:step],
            first_frame=self.first_frame + start,
        )

    def select(self, persons: list[int]) -> "Clip":
        """Those persons alone, in that order."""
        return replace(
            self,
            keypoints=self.keypoints[persons],
            confidence=None if self.confidence is None else self.confidence[persons],
            track_ids=self.track_ids and tuple(self.track_ids[person] for person in persons),
        )


def usual_up(layout: Layout, dimensions: int) -> Up:
    """For keypoints that do not say: image coordinates run downwards, as MediaPipe's 3D ones do."""
    return "-y" if dimensions == 2 or layout.name in ("mediapipe33", "hand21") else "y"


def any_joint(valid: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """`any` over the last axis. So short a row is far faster to test as a string of bytes."""
    rows = np.ascontiguousarray(valid).view(f"S{valid.shape[-1]}")
    return np.asarray(rows[..., 0] != b"")


def seen_joints(keypoints: Floats, confidence: Floats | None) -> NDArray[np.bool_]:
    """Finite joints with a positive confidence or, where there is none, a non-zero coordinate."""
    if confidence is not None and np.isfinite(keypoints).all():
        return np.asarray((confidence > 0) & (confidence < np.inf))
    # A product sums over the short last axis several times as fast as `any` and `all` reduce it.
    axes = keypoints.shape[-1]
    with np.errstate(invalid="ignore", over="ignore"):
        size = np.abs(keypoints).reshape(-1, axes) @ np.ones(axes, np.float32)
    size = size.reshape(keypoints.shape[:-1])
    strength = size if confidence is None else confidence
    return np.asarray(np.isfinite(size) & np.isfinite(strength) & (strength > 0))
