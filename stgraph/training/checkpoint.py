"""The state from which a run goes on."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from stgraph.atomic import write_atomically
from stgraph.errors import StgraphError, check_format

CHECKPOINT_FORMAT = 1


@dataclass
class Checkpoint:
    """Random states are not here: each step derives its own from the seed and its place."""

    stage: int = 0
    step: int = 0  # Steps done in that stage.
    seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)  # A line for each whole epoch.
    sums: dict[str, torch.Tensor] = field(default_factory=dict)  # Of the epoch under way.
    stage_state: dict[str, Any] = field(default_factory=dict)  # The model's is part of it.
    optimiser_state: dict[str, Any] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        torch.save({"format": CHECKPOINT_FORMAT, **vars(self)}, buffer := io.BytesIO())
        write_atomically(path, buffer.getbuffer())

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        try:
            state = torch.load(path, "cpu", weights_only=True)
        except Exception as error:
            raise StgraphError(
                f"{path} is damaged ({type(error).__name__}). Delete it to start the run again."
            ) from error
        check_format(path, state.pop("format", None), CHECKPOINT_FORMAT)
        return cls(**state)
