"""Two-person clips, composed of UTD-MHAD's performers.

One acts, and another stands a step away: in front, behind or to one side. A class is the action
and that place, so it takes both people to tell. The camera stands anywhere in front of the actor.
"""

from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch

import stgraph
from stgraph.data import Dataset, Source
from stgraph.data.normalise import rotation
from stgraph_datasets.utd import UtdMhad

ACTIONS = ("wave", "throw", "bowling", "boxing", "push", "knock", "catch", "lunge")
PLACES = {"in front": 0, "beside": 90, "behind": 180}  # Degrees from where the actor faces.
IDLE_FRAMES = 5  # At the start of a clip, before its action.


class Pairs(Dataset):
    def __init__(self, request, *, flat: bool = False):
        """`flat` drops the depth."""
        self.singles, self.flat = UtdMhad(replace(request, name="utd-mhad")), flat
        self.protocol = self.singles.protocol

    def watched(self):
        return [*self.singles.watched(), Path(__file__)]

    def classes(self):
        return [f"{action}, {place}" for action, place in product(ACTIONS, PLACES)]

    def sources(self):
        sources = list(self.singles.sources())
        for split in ("train", "test"):
            some = [source for source in sources if source.split == split]
            yield Source(split, split, partial(compose, some, self.flat))


def compose(sources, flat, options):
    random = np.random.default_rng(0)
    examples = [example for source in sources for example in source.load(options)]
    examples = [example for example in examples if example.label in ACTIONS]
    for example, (place, bearing) in product(examples, PLACES.items()):
        others = [other for other in examples if other.group != example.group]
        actor, other = example.clip.keypoints[0], random.choice(others).clip.keypoints[0]
        other = other[np.pad(range(IDLE_FRAMES), (0, len(actor)), "reflect")[: len(actor)]]
        step = turned([0, 0, -random.uniform(0.9, 1.5)], bearing + random.uniform(-25, 25))
        other = turned(other - other[0].mean(0), random.uniform(0, 360)) + step
        pair = turned([actor - actor[0].mean(0), other], random.uniform(-90, 90))
        keypoints = pair[random.permutation(2), ..., : 3 - flat] + 3
        clip = replace(example.clip, keypoints=keypoints.astype(np.float32), track_ids=None)
        label = f"{example.label}, {place}"
        yield replace(example, name=f"{example.name}, {place}", clip=clip, label=label)


def turned(points, degrees):
    return np.array(points) @ rotation(torch.tensor([degrees]).deg2rad(), axis=1)[0].numpy()


@stgraph.hookimpl
def register_datasets(register):
    register("utd-mhad-pairs", Pairs)
