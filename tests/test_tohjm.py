"""The paper's losses, and the traps of training by prediction."""

from pathlib import Path

import numpy as np
import pytest
import torch

import stgraph
from stgraph import Clip, StgraphError, create_loss, create_model, get_layout
from stgraph.api import selection
from stgraph.data import InputSpec
from stgraph.data.packed import PackedClips
from stgraph.data.prepare import Preparer
from stgraph.data.sampler import Sampler
from stgraph.data.splits import draw_labelled
from stgraph.data.store import Store
from stgraph.graph import Scale, get_topology
from stgraph.training.feed import build_augmentations
from stgraph.training.folder import read_json
from stgraph.training.pretext import attempt_pretext
from stgraph_tohjm.fusion import CrossScaleAttention
from stgraph_tohjm.transform import ScaleTransform
from support import people, same_weights, tiny

LOSSES = ["tohjm", "ohkm", "mse"]
SAMPLINGS = ["stretch", "pad", "pick"]


def sample(points, scores=None, horizon=0, **settings):
    spec = InputSpec(**settings)
    prepared = Preparer(spec)(Clip(points, get_layout("coco17"), scores))
    return Sampler(PackedClips.of([prepared]), spec, torch.device("cpu")).poses(
        np.array([0]), horizon=horizon
    )


def ramp(frames):
    """Every coordinate is the frame's number, plus one."""
    return (
        np.ones((1, frames, 17, 2), np.float32)
        * np.arange(1, frames + 1, dtype=np.float32)[:, None, None]
    )


def predictor(confidence=False, trained=True):
    model = create_model(
        "tohjm",
        "coco17",
        3,
        2 + confidence,
        confidence=confidence,
        preset="quick",
        set={"decoder.horizon": 4},
    )
    for parameter in model.decoder.parameters() if trained else ():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return lambda poses: attempt_pretext(model.eval(), poses, torch.Generator())


@pytest.mark.parametrize(("name", "expected"), [("tohjm", 8.5), ("ohkm", 6), ("mse", 5)])
def test_the_worked_example(name, expected):
    errors = torch.tensor([[[9.0, 8, 7], [3, 2, 1]]])
    assert create_loss(name, k=1)(errors, errors > 0) == expected


def test_losses_are_ordered_and_agree_when_every_joint_is_mined():
    errors = torch.rand(3, 10, 25)
    hard, by_frame, plain = (create_loss(name, k=12)(errors, errors >= 0) for name in LOSSES)
    assert plain < by_frame < hard
    assert [
        create_loss(name, k=25)(errors, errors >= 0).item() for name in LOSSES
    ] == pytest.approx([plain.item()] * 3)


def test_mining_is_by_person_and_counts_only_frames_with_a_target():
    errors = torch.tensor([[[9.0, 8, 7], [6, 5, 4]], [[1, 3, 2], [99, 99, 99]]])
    assert create_loss("tohjm", k=1)(errors, errors < 99) == (8.5 + 3) / 2


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("frames", [9, 23, 80])
def test_trap_1_withheld_frames_do_not_reach_the_prediction(sampling, frames):
    settings = {"frames": 16, "sampling": sampling, "horizon": 4}
    times = sample(ramp(frames), normalise=False, **settings)
    observed = int(times.points[0, 0, :16, 0, 0].max())
    points, predict = people(0, frames=frames)[0], predictor()
    changed = points.copy()
    changed[:, observed:] += 500
    before, after = (predict(sample(clip, **settings)) for clip in (points, changed))
    assert observed < frames and before.valid.any()
    assert before.values.equal(after.values) and not before.errors.equal(after.errors)


@pytest.mark.parametrize(("frames", "withheld"), [(3, 0), (4, 1), (13, 3), (60, 10)])
def test_trap_2_real_frames_are_cut_before_padding(frames, withheld):
    poses = sample(ramp(frames), frames=64, sampling="pad", horizon=10, normalise=False)
    times, valid = poses.points[0, 0, :, 0, 0], poses.valid[0, 0, :, 0]
    assert times[:64][valid[:64]].tolist() == list(range(1, frames - withheld + 1))
    assert times[64:][valid[64:]].tolist() == list(range(frames - withheld + 1, frames + 1))


@pytest.mark.parametrize("name", LOSSES)
def test_trap_3_masked_targets_affect_neither_loss_nor_gradient(name):
    points, scores = people(0, 2, frames=30)
    scores[1, 20:], scores[0, :, 9] = 0, 0
    spoiled = np.where(scores[..., None] > 0, points, np.float32("nan"))
    predict, results = predictor(confidence=True), []
    for clip in (points, spoiled):
        attempt = predict(sample(clip, scores, frames=16, horizon=4))
        loss = create_loss(name, k=5)(attempt.errors, attempt.valid)
        results.append((loss, torch.autograd.grad(loss, attempt.encoded.features.scales[0])[0]))
    assert not attempt.valid[1].any() and not attempt.valid[0, :, 9].any()
    assert results[0][1].any() and not results[0][1][1].any()
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_trap_4_masks_come_from_the_raw_data():
    points = np.zeros((2, 4, 17, 2), np.float32)
    points[0, :, :3] = [[5, 5], [4, 5], [6, 5]]
    poses = sample(points, frames=4)
    graph = poses.graph(get_topology("coco17"))
    assert not poses.points[0, 0, :, 0].any()
    assert graph["joint"].valid.all(1).tolist() == [True] * 3 + [False] * 14


def test_trap_5_a_confidence_is_not_moved_or_predicted():
    points, scores = people(0, frames=16)
    poses = sample(points, scores, frames=16)
    changes = {"rotate": {}, "scale": {}, "noise": {}, "limbs": {}}
    for augmentation in build_augmentations(changes, get_layout("coco17")):
        poses = augmentation(poses, torch.Generator())
    assert np.allclose(poses.confidence[0], scores)
    assert (
        predictor(confidence=True)(sample(points, scores, frames=16, horizon=4)).values.shape[-1]
        == 2
    )


@pytest.mark.parametrize("name", ["tohjm", "ohkm"])
def test_trap_6_k_is_checked_and_clamped(name):
    errors = torch.tensor([[[4.0, 2, 99]]])
    assert create_loss(name, k=3)(errors, errors < 99) == 3
    with pytest.raises(StgraphError, match="from 1 to the number of joints"):
        create_loss(name, k=4)(errors, errors < 99)
    with pytest.raises(StgraphError, match=">= 1"):
        create_loss(name, k=0)
    with pytest.raises(StgraphError, match="number of joints, 20"):
        stgraph.run(**tiny({"loss.k": 21}, loss=name), out="never")


@pytest.mark.parametrize("method", ["supervised", "consistency"])
def test_trap_7_hidden_labels_and_test_clips_do_not_affect_training(monkeypatch, method):
    arguments = tiny({"stages.train.method": method}, labels=0.5)
    stgraph.run(**arguments, out="plain")
    labelled, opened = read_json(Path("plain/split.json"))["labelled"], Store.__init__
    kept = None

    def spoil(store, folder):
        nonlocal kept
        opened(store, folder)
        train, test = store.indices("train"), store.indices("test")
        kept = np.isin(np.array(store.names)[train], labelled)
        store.records["label"][train[~kept]] = np.roll(store.records["label"][train[~kept]], 1)
        store.extents[test] = store.extents[test[0]]

    monkeypatch.setattr(Store, "__init__", spoil)
    monkeypatch.setattr(selection, "draw_labelled", lambda *_: kept)
    stgraph.run(**arguments, out="spoiled")
    assert len(labelled) == 12 and same_weights("plain", "spoiled")


def test_label_subsets_are_stratified_and_nested():
    labels = np.repeat([0, 1, 2], [100, 37, 3])
    tenth, half = draw_labelled(labels, 0.1, 5), draw_labelled(labels, 0.5, 5)
    assert np.bincount(labels[tenth]).tolist() == [10, 4, 1] and half[tenth].all()
    assert not np.array_equal(tenth, draw_labelled(labels, 0.1, 6))


def test_trap_8_the_scale_transform_scatters_by_joint():
    members = get_topology("ntu25").adjacency(("bone", "down", "joint"))[None]
    transform, x = ScaleTransform(10, 25, 6, 16), torch.randn(2, 10, 3, 6)
    changed = x.clone()
    changed[1, 3, 2] += 1
    moved = (transform(x, members) != transform(changed, members)).any(-1).nonzero()
    assert moved.tolist() == [[1, joint, 2] for joint in (6, 7, 21, 22)]


def test_trap_8_fusion_attends_over_sources_with_one_matrix_for_every_frame():
    down = get_topology("ntu25").adjacency(("bone", "down", "joint"))[None]
    fine, coarse = (
        Scale(torch.randn(2, n, 4, 6), torch.ones(2, n, 4).bool(), None) for n in (25, 10)
    )
    fusion = CrossScaleAttention(25, 10, 6, 8)
    to_fine, _ = fusion.attention(fine, coarse, down.mT, down)
    assert torch.allclose(to_fine.sum(-1), torch.tensor(1.0))
    assert to_fine.argmax(-1).equal(down.argmax(-1).expand(2, -1))
    expected = torch.einsum("pab,pbtc->patc", to_fine, coarse.x)
    torch.testing.assert_close(fusion(fine, coarse, down.mT, down)[0], expected)


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_trap_9_the_decoder_starts_from_the_last_real_pose(sampling):
    poses = sample(ramp(20), frames=32, sampling=sampling, horizon=4, normalise=False)
    attempt = predictor(trained=False)(poses)
    assert (attempt.values == poses.points[0, 0, :32].max()).all()
    assert attempt.errors.equal(attempt.baseline_errors)


def test_trap_9_input_and_target_share_spacing_and_augmentation():
    poses = sample(ramp(90), frames=16, horizon=4, normalise=False)
    (rotate,) = build_augmentations({"rotate": {"tilt": 90}}, get_layout("coco17"))
    steps = rotate(poses, torch.Generator()).points[0, 0, :, 0].diff(dim=0)
    assert poses.valid.all() and torch.allclose(steps, steps[0], atol=1e-3)


def test_trap_10_a_run_reports_the_trivial_prediction_and_has_a_control(tiny_run):
    errors = read_json(tiny_run / "result.json")["prediction"]
    assert (
        errors["baseline"] == "repeating the last pose"
        and 0 < errors["baseline_error"] != errors["error"]
    )
    method = stgraph.run(**tiny(labels=0.5), out="method")
    arguments = tiny(labels=0.5, supervised_only=True)
    arguments["set"] = {
        key: value for key, value in arguments["set"].items() if "pretrain" not in key
    }
    control = stgraph.run(**arguments, out="control")
    first, second = (
        read_json(Path(run, "split.json"))["labelled"] for run in ("method", "control")
    )
    assert first == second and (method.train_clips, control.train_clips) == (24, 12)
