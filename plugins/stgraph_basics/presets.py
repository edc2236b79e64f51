"""The training that the bundled recipes share. Any recipe may start from these."""

import math
from typing import Any

from stgraph.training import DataFacts, Recipe, RecipeRequest

Table = dict[str, Any]

QUICK_STACK = {"name": "stack", "widths": (32, 32, 64, 128)}
_FEWEST_CLIPS_AN_EPOCH = 256  # Smaller sets are repeated, so that they still get enough steps.


def base_recipe(request: RecipeRequest) -> Recipe:
    """Input, augmentation and stages for the `quick` and `standard` presets."""
    data, quick = request.data, request.preset == "quick"
    return {
        "input": {
            "frames": 32 if quick else 64,
            "streams": ["joint", "bone", "joint-motion"],
        },
        "crop": 0.7,
        "augment": {"rotate": {"turn": 60.0, "tilt": 20.0}, "scale": {"amount": 0.15}},
        "classifier": {"name": "linear"},
        "loss": {"name": "mse"},
        "stages": {
            "train": {
                "method": {"name": "supervised", "smoothing": 0.1},
                **optimisation(request, data.labelled_clips),
            }
        },
    }


def optimisation(request: RecipeRequest, clips: int, share: float = 1.0) -> Table:
    """A stage over `clips` that takes `share` of the preset's time."""
    train_clips = max(request.data.train_clips, _FEWEST_CLIPS_AN_EPOCH)
    if request.preset == "quick":
        epochs, batch_size = min(40, max(2, 60_000 // train_clips)), 32
    else:
        epochs, batch_size = (
            min(200, max(40, 4_000_000 // train_clips)),
            32 if clips < 10_000 else 128,
        )
    return {
        "epochs": math.ceil(epochs * share),
        # An epoch is as long whatever share of the clips has labels.
        "repeats": max(1, round(train_clips / clips)),
        "batch_size": batch_size,
        "lr": 0.006,
        "weight_decay": 0.1,
    }


def resembles_kinetics(data: DataFacts) -> bool:
    """The papers give settings for NTU, which is 3D, and for Kinetics, which is 2D."""
    return data.dimensions == 2


def sgd(epochs: int, batch_size: int, weight_decay: float, drops: tuple[int, ...] = ()) -> Table:
    """The papers' SGD at a rate of 0.1: a tenth after each of `drops`, or else a cosine."""
    return {
        "epochs": epochs,
        "batch_size": batch_size,
        "optimiser": "sgd",
        "lr": 0.1,
        "weight_decay": weight_decay,
        "warmup": 0.0,
        "schedule": "steps" if drops else "cosine",
        "milestones": [drop / epochs for drop in drops],
    }


def paper_recipe(optimiser: Table) -> Recipe:
    """Joints as they were recorded, padded to 300 frames, and plain cross-entropy."""
    return {
        "input": {"frames": 300, "sampling": "pad", "normalise": False},
        "classifier": {"name": "linear"},
        "loss": {"name": "mse"},
        "stages": {"train": {"method": {"name": "supervised"}, **optimiser}},
    }


def tohjm_paper_sgd(data: DataFacts) -> Table:
    if resembles_kinetics(data):
        return sgd(70, 24, 5e-4, drops=(40, 50, 60))
    return sgd(60, 24, 5e-4, drops=(30, 40, 50))
