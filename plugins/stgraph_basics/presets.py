"""The training that the bundled recipes share. Any recipe may start from these."""

import math
from typing import Any

from stgraph.training import DataFacts, Recipe, RecipeRequest

Table = dict[str, Any]

QUICK_STACK = {"name": "stack", "widths": (32, 32, 64, 128)}
_FEWEST_CLIPS_AN_EPOCH = 256  # Smaller sets are repeated, so that they still get enough steps.
_SAME_FACING = 20.0  # Degrees of spread below which a dataset was recorded from one side.
_DRAWN_A_LABELLED = 2


def base_recipe(request: RecipeRequest, effort: float = 1.0) -> Recipe:
    """Input, augmentation and stages for `quick` and `standard`. `effort` scales the epochs."""
    data = request.data
    # Where all face one way, turning them to face it exactly is safe, and large turns only cost.
    frontal = data.facing_spread is not None and data.facing_spread < _SAME_FACING
    gentle = frontal or data.dimensions == 2
    frames = 24 if data.median_frames <= 120 else 32
    return {
        "input": {
            "frames": frames if request.preset == "quick" else 64,
            "streams": ["joint", "bone", "joint-motion", *["partner"] * has_partners(data)],
            "align": frontal,
            "margin": 0.05,
            "focus": 0.7,
        },
        "crop": 0.7,
        "warp": 1.0,
        "augment": {
            "limbs": {"stretch": 0.3, "bend": 0.3 if data.dimensions == 3 else 0.15},
            "rotate": {"turn": 15.0, "tilt": 8.0} if gentle else {"turn": 60.0, "tilt": 20.0},
            "scale": {"amount": 0.15},
        },
        "classifier": {"name": "linear"},
        "loss": {"name": "mse"},
        "stages": {"train": _training(request, effort)},
    }


def has_partners(data: DataFacts) -> bool:
    """Whether enough clips hold a second person to learn from how the two relate."""
    return data.mean_persons >= 1.1


def _training(request: RecipeRequest, effort: float) -> Table:
    """With unlabelled clips, the consistency stage. Its control gets the same steps."""
    data = request.data
    stage = {**optimisation(request, data.labelled_clips, effort), "balance": 0.5}
    if data.labelled_clips < data.train_clips:
        stage["batch_size"] //= 2
        stage["repeats"] = math.ceil(stage["repeats"] / 2)
    method: Table = {"name": "supervised", "smoothing": 0.1, "mirror": 0.5}
    if request.semi_supervised:
        method.update(name="consistency", ratio=_DRAWN_A_LABELLED)
    return {**stage, "method": method}


def optimisation(request: RecipeRequest, clips: int, effort: float = 1.0) -> Table:
    """A stage over `clips`. Larger datasets get fewer epochs, so that time stays in bounds."""
    train_clips = max(request.data.train_clips, _FEWEST_CLIPS_AN_EPOCH)
    if request.preset == "quick":
        epochs = min(70, max(2, 80_000 / (train_clips * request.data.mean_persons)))
    else:
        epochs = min(300, max(80 / effort, 4_000_000 / train_clips))
    large = request.preset != "quick" and train_clips >= 10_000
    return {
        "epochs": math.ceil(epochs * effort),
        # An epoch is as long whatever share of the clips has labels.
        "repeats": max(1, round(train_clips / clips)),
        "batch_size": 128 if large else 32,
        "lr": 0.006 if request.preset == "quick" else 0.003,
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
