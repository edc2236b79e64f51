"""The contract of a recipe: a function from a request to settings."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

Preset: TypeAlias = Literal["quick", "standard", "paper"]

# Tables as in `config.toml`: input, encoder, backbone, classifier, decoder, loss, augment, stages.
Recipe: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class DataFacts:
    """What a recipe may know of the training clips.

    The defaults stand in before any data is read, when a recipe is called to check the settings.
    """

    train_clips: int = 2000
    labelled_clips: int = 1000
    classes: int = 10
    joints: int = 25
    dimensions: int = 3
    median_frames: int = 64
    mean_persons: float = 1.0
    facing_spread: float | None = None  # In degrees, for 3D clips.


@dataclass(frozen=True)
class RecipeRequest:
    preset: Preset
    data: DataFacts = DataFacts()
    supervised_only: bool = False

    @property
    def semi_supervised(self) -> bool:
        """Whether there are unlabelled clips to learn from."""
        return not self.supervised_only and self.data.labelled_clips < self.data.train_clips
