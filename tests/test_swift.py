"""The towers, their separate training, and mirroring that keeps left and right apart."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

import stgraph
from stgraph import testing
from stgraph.graph import Scale, get_topology
from stgraph.training import DataFacts, StageSpec
from stgraph.training.resolve import resolve
from stgraph_basics.stages import Supervised
from stgraph_datasets.demo import perform
from stgraph_swift.body import BodyDescription
from support import QUICK, write_npy

JOINTS = get_topology("kinect20").nodes["joint"]


def describe(points, valid, joints=JOINTS):
    """[frames, channels] of one person. An untrained norm in evaluation mode only clips."""
    description = BodyDescription(joints, points.shape[-1]).eval()
    scale = Scale(points[None], valid[None], torch.zeros(1))
    return description(scale, torch.zeros(1))[0, 0].detach()


def test_the_description_of_a_body():
    points = torch.randn(20, 5, 3)
    directions = functional.normalize(points - points[list(JOINTS.parents)], dim=-1)
    spans = torch.stack([points[a] - points[b] for a, b in combinations(range(20), 2)])
    distances = spans.norm(dim=-1, keepdim=True)
    vectors = [
        directions,
        distances,
        *(v.diff(dim=1, append=v[:, -1:]) for v in (points, directions, distances)),
        points - points.mean(1, keepdim=True),
        points.mean(0, keepdim=True),
    ]
    expected = torch.cat([v.permute(1, 2, 0).flatten(1) for v in vectors], 1).clamp(-2.5, 2.5)
    found = describe(points, torch.ones(20, 5, dtype=torch.bool))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_whatever_needs_a_missing_joint_is_zero():
    points, valid = torch.randn(20, 3, 2), torch.ones(20, 3, dtype=torch.bool)
    whole = describe(points, valid)
    points[7, 1], valid[7, 1] = torch.nan, False  # A hand: one bone, and 19 distances.
    lost = ((describe(points, valid) == 0) & (whole != 0)).sum(1)
    assert lost.tolist() == [2 * 2 + 19, 4 * 2 + 2 * 19, 0]


def test_a_large_layout_has_a_bounded_number_of_distances():
    joints = get_topology("mediapipe33").nodes["joint"]
    assert BodyDescription(joints, 3).channels == (4 * 33 + 1) * 3 + 25 * 24


def test_partners_add_the_distances_between_two_peoples_ends():
    points, valid = torch.rand(3, 20, 2, 3), torch.ones(3, 20, 2, dtype=torch.bool)
    description = BodyDescription(JOINTS, 3, partners=True).eval()
    found = description(Scale(points, valid, torch.zeros(1)), torch.tensor([0, 0, 1]))[
        :, 0, :, -36:
    ]
    ends = points[:, [JOINTS.depths.index(0), 3, 7, 11, 15, 19], 1]  # Centre, head, hands and feet.
    expected = torch.cdist(ends[0], ends[1]).flatten()
    torch.testing.assert_close(found[0, 1], expected, atol=1e-4, rtol=1e-4)
    assert not found[2].any()


@pytest.mark.parametrize("persons", [1, 2])
def test_people_are_related_by_default_where_the_clips_hold_several(persons):
    config = resolve([{"plugin": "swift", "preset": "quick"}], DataFacts(mean_persons=persons))
    assert config.encoder["partners"] == ("partner" in config.input.streams) == (persons > 1)


@pytest.mark.parametrize(("strides", "partners"), [([1, 1], False), ([2, 3], True)])
def test_the_towers_keep_an_encoders_promises(strides, partners):
    testing.check_encoder("towers", widths=[8, 12], strides=strides, partners=partners)
    testing.check_classifier("voting", lead=3)


def test_each_tower_learns_as_if_it_were_alone():
    model = stgraph.create_model("swift", "kinect20", 4, preset="quick")
    stage, labels = Supervised(StageSpec(model, None, torch.ones(4))), torch.arange(4)
    batch = stgraph.build_batch(torch.randn(4, 1, 8, 20, 3), "kinect20")

    def gradient():
        votes = model.classifier.votes(model.pool(model.encode(batch)))
        torch.testing.assert_close(votes @ torch.tensor([0.5, 0.25, 0.25]), model(batch))
        loss = stage.score(votes, labels, {})["loss"]
        return torch.autograd.grad(loss, model.encoder.bodies[0].embed.weight)[0]

    before = gradient()
    torch.nn.init.normal_(model.classifier.scales[0].weight)
    assert before.any() and gradient().equal(before)


def test_the_logged_accuracy_weighs_the_towers_as_the_model_does():
    model = stgraph.create_model("swift", "kinect20", 2, preset="quick")
    stage = Supervised(StageSpec(model, None, torch.ones(2)))
    votes = torch.tensor([[[3.0, 0, 0], [0, 2, 2]]])  # An even vote would go to class 1.
    assert stage.score(votes, torch.tensor([0]), {})["train_accuracy"] == 1


def test_classes_that_differ_only_by_side_survive_the_default_mirroring():
    twins = stgraph.get_layout("kinect20").mirrored
    for subject in range(24):
        wave = np.nan_to_num(perform("wave", subject).keypoints[0])
        if np.ptp(wave[:, 7, 1]) > np.ptp(wave[:, 11, 1]):
            wave = wave[:, twins] * [-1, 1, 1]
        split = "train" if subject < 16 else "test"
        write_npy(Path("clips", split, "right", str(subject)), wave)
        write_npy(Path("clips", split, "left", str(subject)), wave[:, twins] * [-1, 1, 1])
    settings = {"input.frames": 8, "encoder.widths": [16], "stages.train.repeats": 2}

    def top1(changes):
        arguments = {"layout": "kinect20", "epochs": 25, "set": settings | changes, **QUICK}
        return stgraph.run("swift", "clips", **arguments).top1

    assert top1({}) == 1
    assert top1({"augment.mirror": True}) < 0.8  # Plain mirroring does confuse them.
