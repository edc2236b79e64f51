import numpy as np
import pytest
import torch

import stgraph
from stgraph import Clip, get_layout
from stgraph.data import InputSpec
from stgraph.data.packed import PackedClips
from stgraph.data.prepare import Preparer
from stgraph.data.sampler import Sampler

BODY = np.random.default_rng(0).uniform(1, 2, (20, 3))


def walking(*paths):
    """A rigid body for each path, which gives its place in each frame."""
    keypoints = BODY + np.array(paths, float)[..., None, None]
    return Clip(keypoints.astype(np.float32), get_layout("kinect20"))


def positions(*clips, horizon=0, focus=0.7, **settings):
    spec = InputSpec(21, focus=focus, **settings)
    packed = PackedClips.of([Preparer(spec)(clip) for clip in clips])
    sampler = Sampler(packed, spec, torch.device("cpu"))
    return sampler.positions(np.arange(len(clips)), horizon=horizon).at


HALF_IDLE = walking(np.arange(65).clip(min=32) / 32)


def test_the_moving_half_gets_its_even_share_and_all_of_the_rest():
    at = positions(HALF_IDLE)[0]  # The idle half gets (1 - 0.7) / 2 of the 20 steps.
    assert at.tolist() == pytest.approx([*np.linspace(0, 32, 4), *np.linspace(32, 64, 18)[1:]])


@pytest.mark.parametrize("path", [np.zeros(50), np.arange(50) / 8, np.arange(7), [0, 1], [0]])
def test_stillness_and_a_steady_pace_are_sampled_evenly(path):
    assert positions(walking(path)).allclose(positions(walking(path), focus=0), atol=1e-3)


def test_either_person_draws_the_frames():
    both = walking(np.full(65, 5), np.arange(65).clip(min=32) / 32)
    assert positions(both).allclose(positions(HALF_IDLE), atol=1e-3)


def test_a_glitch_draws_few_frames_from_an_action():
    path = np.arange(65) / 64
    path[10] = 1
    assert ((positions(walking(path)) - 10).abs() < 2).sum() <= 4


@pytest.mark.parametrize("sampling", ["pad", "pick"])
def test_only_stretched_clips_are_focused(sampling):
    at, even = (positions(HALF_IDLE, focus=focus, sampling=sampling) for focus in (0.7, 0))
    assert at.equal(even)


def test_positions_keep_their_order_and_ends_whatever_the_units_gaps_and_batch():
    random = np.random.default_rng(0)
    clips = []
    for frames in random.integers(3, 200, 20):
        clip = walking(*random.normal(size=(random.integers(1, 3), frames)).cumsum(1))
        clip.keypoints[:, 1:-1][random.random((clip.persons, frames - 2, 20)) < 0.3] = np.nan
        clips.append(Clip(clip.keypoints, clip.layout))
    at, even = (positions(*clips, focus=focus, margin=0.05) for focus in (0.7, 0))
    assert (at.diff() > 0).all() and at[:, [0, -1]].allclose(even[:, [0, -1]])
    for clip, together in zip(clips, at, strict=True):
        millimetres = Clip(clip.keypoints * 1000, clip.layout)
        assert positions(millimetres, margin=0.05)[0].allclose(together, atol=1e-3)


def test_withheld_frames_do_not_move_the_observed_ones():
    path = np.arange(65).clip(min=32) / 32
    at, even = (positions(walking(path), horizon=4, focus=focus)[0] for focus in (0.7, 0))
    assert at[21:].equal(even[21:]) and not at[:21].allclose(even[:21])
    path[round(float(at[20])) + 1 :] *= 9
    assert positions(walking(path), horizon=4)[0].equal(at)


def test_frames_are_scored_where_they_were_sampled():
    small = {"encoder.widths": [8], "input.frames": 21, "input.margin": 0}
    model = stgraph.create_model("stgcn", "kinect20", 3, 3, preset="quick", set=small)
    weights = stgraph.Predictor(model).per_frame(HALF_IDLE).weights[0]
    assert weights[33:].sum() / weights.sum() == pytest.approx(17 / 21)
