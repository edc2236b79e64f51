"""What a model takes in, and how a clip is brought to it."""

from abc import ABC, abstractmethod
from typing import Annotated, Any, Literal, TypeAlias

import msgspec

from stgraph.plugin import Choice
from stgraph.plugin.settings import Count
from stgraph.skeleton import Clip, Layout

OwnStream: TypeAlias = Literal["joint", "bone", "joint-motion", "bone-motion"]  # Of one person.
Stream: TypeAlias = Literal[OwnStream, "partner"]


class Form(msgspec.Struct, frozen=True):
    """The joints and channels of prepared clips."""

    layout: Layout
    dimensions: int
    confidence: bool

    @classmethod
    def of(cls, clip: Clip) -> "Form":
        return cls(clip.layout, clip.dimensions, clip.confidence is not None)

    @property
    def channels(self) -> int:
        return self.dimensions + self.confidence

    def __str__(self) -> str:
        return f"{self.layout}, {self.dimensions}D" + " with confidence" * self.confidence


class InputSpec(msgspec.Struct, frozen=True):
    """Preprocessing, the same in training and prediction. It is stored with the weights."""

    frames: Annotated[int, msgspec.Meta(ge=2, le=100_000)] = 64
    # stretch: interpolate to `frames`. pad: keep the rate, and pad. pick: whole frames, looped.
    sampling: Literal["stretch", "pad", "pick"] = "stretch"
    # The share of a clip that testing and prediction leave off each end, as training's crops do.
    margin: Annotated[float, msgspec.Meta(ge=0, le=0.25)] = 0.0
    # The share of a stretched clip's frames that go where it moves. The rest are spread evenly.
    focus: Annotated[float, msgspec.Meta(ge=0, le=0.95)] = 0.0
    persons: Count = 2
    normalise: bool = True  # Centre on the main person, and scale to their size.
    align: bool = False  # 3D: turn about the vertical until the main person faces the viewer.
    streams: Annotated[tuple[Stream, ...], msgspec.Meta(min_length=1)] = ("joint",)
    bones: Literal["segments", "physical"] = "segments"
    profile: Choice = {}  # Another toolbox's preprocessing, in place of ours.


class Profile(ABC):
    """Preprocessing that stands in for stgraph's own, for weights that were trained elsewhere."""

    # Whether it wants each frame's people as the file lists them, untracked.
    as_listed = False
    dimensions: int  # Of the clips that it returns.
    sampling: dict[str, Any]  # The `InputSpec` settings that go with it.

    @abstractmethod
    def __call__(self, clip: Clip) -> Clip:
        """The clip in the coordinates that the network expects."""
