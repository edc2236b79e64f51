"""Synthetic clips that need no download."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from stgraph import Clip
from stgraph.data import Dataset, DatasetRequest, Example, ReadOptions, Source, Split
from stgraph.data.reader import apply_options
from stgraph.plugin.settings import Count
from stgraph_datasets import puppet
from stgraph_datasets.puppet import ACTIONS, CONTROLS, LAYOUT, pose, turn

_SPLITS: tuple[Split, Split] = ("train", "test")


class Demo(Dataset):
    """Synthetic: 12 actions by generated figures. Training and test have different figures."""

    protocol = "xsub"
    synthetic = True

    def __init__(
        self, request: DatasetRequest, *, train_subjects: Count = 22, test_subjects: Count = 20
    ) -> None:
        self.subjects = (train_subjects, test_subjects)

    def watched(self) -> list[Path]:
        return [Path(puppet.__file__)]

    def classes(self) -> list[str]:
        return list(ACTIONS)

    def sources(self) -> Iterator[Source]:
        for parity, (split, count) in enumerate(zip(_SPLITS, self.subjects, strict=True)):
            for subject in range(parity, 2 * count, 2):
                yield Source(f"subject {subject}", split, partial(_load, subject, split))


def _load(subject: int, split: Split, options: ReadOptions) -> Iterator[Example]:
    for action in ACTIONS:
        clip = apply_options(perform(action, subject), options)
        name = f"synthetic {action} by figure {subject}"
        yield Example(name, clip, action, split, str(subject), format="synthetic")


def perform(action: str, subject: int) -> Clip:
    """One figure's take on an action, at its own pace, with fidgeting, from a random viewpoint."""
    body = np.random.RandomState(subject)
    build, left_handed = body.uniform(0.85, 1.15, 4) * body.uniform(0.8, 1.15), body.rand() < 0.25
    random = np.random.RandomState([subject, list(ACTIONS).index(action)])
    clock = np.linspace(0, 1, random.randint(30, 91))
    time = (clock ** random.uniform(0.7, 1.4) - 0.5) * random.uniform(0.9, 1.6) + 0.5
    beat = np.sin(2 * np.pi * (random.uniform(2, 4) * clock + random.rand()))
    acted, vigour = ACTIONS[action](time, beat), random.uniform(0.5, 1.15)
    angles = {}
    for name in CONTROLS:
        reach = 14 if name[2:] in ("forward", "out", "roll", "elbow") else 4
        fidget = np.sin(2 * np.pi * (random.uniform(0.3, 2) * clock + random.rand()))
        restless = random.normal(0, reach) * fidget + random.normal(0, reach / 2)
        angles[name] = acted.get(name, 0) * vigour * random.uniform(0.8, 1.2) + restless
    joints = pose(angles, build)
    if left_handed:
        joints = joints[:, LAYOUT.mirrored] * [-1, 1, 1]
    view = turn(random.uniform(-12, 12), 0) @ turn(random.uniform(-80, 80), 1)
    joints = joints @ view.T + [random.uniform(-1, 1), -1, random.uniform(2, 4)]
    joints += random.normal(0, random.uniform(0.005, 0.025), joints.shape)
    joints[random.rand(*joints.shape[:2]) < 0.02] = 0  # The tracker loses a joint now and then.
    return Clip(joints[None].astype(np.float32), LAYOUT, fps=30.0)
