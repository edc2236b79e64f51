"""How the consistency stage's teacher labels many clips together."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import stgraph
from stgraph.data import InputSpec
from stgraph.data.packed import PackedClips
from stgraph.data.prepare import Preparer
from stgraph.data.sampler import Sampler
from stgraph.training import StageSpec, Step
from stgraph.training.feed import Feed
from stgraph_basics import consistency, guessing
from stgraph_basics.guessing import balance_scores, spread_scores
from stgraph_datasets.demo import perform
from support import SMALL_NET

HALVES = torch.tensor([0.5, 0.5])


def scores_of(*firsts):
    return torch.tensor([[first, 1 - first] for first in firsts])


@pytest.mark.parametrize("rows_at_once", [5, 1024])
def test_a_wrong_guess_gives_way_to_its_neighbours_and_to_a_label(rows_at_once, monkeypatch):
    monkeypatch.setattr(guessing, "_ROWS_AT_ONCE", rows_at_once)
    embeddings = torch.randn(12, 3) + 100 * (torch.arange(12) < 6)[:, None]
    scores, labels = scores_of(0.3, *[0.9] * 5, *[0.6] * 6), torch.tensor([*[-1] * 11, 1])
    spread = spread_scores(scores, embeddings, labels, 4)
    assert spread.argmax(1).tolist() == [0] * 6 + [1] * 6 and spread[-1, 1] == 1
    torch.testing.assert_close(spread.sum(1), torch.ones(12))
    assert not (guessing._nearest(embeddings, 4) == torch.arange(12)[:, None]).any()


@pytest.mark.parametrize(("clips", "neighbours"), [(1, 4), (3, 0)])
def test_with_no_neighbours_the_scores_stay(clips, neighbours):
    scores, labels = torch.rand(clips, 2).softmax(1), torch.full((clips,), -1)
    assert spread_scores(scores, torch.zeros(clips, 5), labels, neighbours).equal(scores)


def test_balancing_gives_a_starved_class_the_doubtful_clips():
    scores = scores_of(0.95, 0.95, 0.95, 0.6, 0.6, 0.05)
    balanced = balance_scores(scores, torch.full((6,), -1), HALVES, reach=1)
    assert balanced.argmax(1).tolist() == [0, 0, 0, 1, 1, 1]


def test_balancing_leaves_sure_clips_though_they_are_all_of_one_class():
    balanced = balance_scores(scores_of(*[0.9] * 20), torch.full((20,), -1), HALVES, reach=1)
    assert (balanced[:, 0] > 0.9).all()


def test_a_class_without_labels_is_harmless():
    scores, labels = scores_of(1.0, 1.0), torch.tensor([0, -1])
    balanced = balance_scores(scores, labels, torch.tensor([1.0, 0.0]), reach=1)
    torch.testing.assert_close(balanced, scores)


def test_each_drawn_clip_gets_its_own_guess_when_only_some_are_surveyed(monkeypatch):
    for name, value in (("_SURVEYED", 6), ("_SURVEYED_A_CLASS", 0), ("_SURVEYED_A_STEP", 2)):
        monkeypatch.setattr(consistency, name, value)
    spec, labels = InputSpec(8), np.arange(10)  # Every guess is then the clip's number.
    clips = PackedClips.of(
        [Preparer(spec)(perform("walk", subject)) for subject in labels.tolist()]
    )
    feed = Feed(Sampler(clips, spec, torch.device("cpu")), labels, labels, [], 1.0)
    model = stgraph.create_model("stgcn", "kinect20", 10, preset="quick", set=SMALL_NET)
    stage = consistency.Consistency(StageSpec(model, None, torch.ones(10)), ratio=4, start=0.2)
    drawn = []

    def perfect(step, poses):
        drawn.extend(step.labels[1:].tolist())
        return 50.0 * functional.one_hot(step.labels, 10)[..., None], {}

    stage.classify = perfect
    for number in range(4, 20):
        step = Step(feed, labels[:1], torch.Generator().manual_seed(number), number, 20)
        stage.before_step(step)
        values = stage(step)
        assert values["confident"] == 1 and values["consistency"] < 1e-6
    assert set(drawn) == set(range(10))
