"""Checks that train: of recipes and of stages."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from safetensors.torch import load_file

from stgraph.api.evaluation import evaluate
from stgraph.api.models import create_model
from stgraph.api.result import Result
from stgraph.api.training import run
from stgraph.nn.weights import WEIGHTS_FILE
from stgraph.testing.support import Factory, expect, named
from stgraph.training import Preset

_SMALL = {"dataset.train_subjects": 2, "dataset.test_subjects": 1, "input.frames": 8}
_BRIEF: dict[str, Any] = {
    "dataset": "demo",
    "preset": "quick",
    "epochs": 1,
    "device": "cpu",
    "quiet": True,
}


def check_recipe(recipe: Factory, set: Mapping[str, Any] | None = None) -> Result:
    """Every preset builds in 2D and 3D, and `quick` trains to weights that test the same again."""
    with named("recipe", recipe) as name, tempfile.TemporaryDirectory() as out:
        for preset in get_args(Preset):
            create_model(name, "coco17", 4, confidence=True, preset=preset)
            create_model(name, "kinect20", 4, preset=preset)
        result = run(name, set={**_SMALL, **(set or {})}, out=out, **_BRIEF)
        again = evaluate(out, device="cpu", quiet=True)
    expect(again.top1 == result.top1, "the saved model must test as the trained one did")
    return result


def check_stage(stage: Factory, **settings: Any) -> None:
    """It trains with half the labels hidden, changes the weights, and repeats itself exactly."""
    with named("stage", stage) as name, tempfile.TemporaryDirectory() as folder:

        def weights(out: str, epochs: int) -> dict[str, Any]:
            only = {"method": {"name": name, **settings}, "epochs": epochs, "batch_size": 8}
            changes = {
                **_SMALL,
                "stages.pretrain": False,
                "stages.train": False,
                "stages.own": only,
            }
            run("tohjm", labels=0.5, set=changes, out=Path(folder, out), **_BRIEF)
            return load_file(Path(folder, out, WEIGHTS_FILE))

        before, after, again = weights("before", 0), weights("after", 1), weights("again", 1)
    trained = [key for key in after if key.endswith("weight") and not after[key].equal(before[key])]
    expect(trained, "the stage must change the weights")
    same = all(after[key].equal(again[key]) for key in after)
    expect(same, "a seed must give the same weights: draw from step.generator, or torch's own")
