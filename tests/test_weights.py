"""Other toolboxes' checkpoints, fine-tuning and evaluation."""

import json
import os
import runpy
import shutil
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import safetensors
import torch
from safetensors.torch import load_file, save_file

import stgraph
import support
from benchmarks import baseline
from stgraph import Clip, StgraphError, build_batch, get_layout, testing
from stgraph.graph import get_topology, partition
from stgraph.plugin import default_registry
from stgraph.training.folder import read_json
from support import QUICK, SHORT, people, tiny, write_folder


def assert_logits(ours, theirs):
    assert (
        np.abs(ours.detach().numpy() - np.asarray(theirs)).max()
        <= 1e-4 * np.abs(np.asarray(theirs)).max()
    )


def peer(kind, layout="ntu25", channels=3, widths=(12, 12, 18), strides=(1, 1, 2), classes=2):
    """A padded network under PYSKL's names, with every tensor random."""
    network = baseline.Network(kind, layout, channels, classes, widths, strides)
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            tensor += 0.05 * (
                torch.rand_like(tensor) if "var" in name else torch.randn_like(tensor)
            )
    return network.eval()


@pytest.mark.parametrize("kind", ["stgcn", "stgcnpp"])
@pytest.mark.parametrize("toolbox", ["pyskl", "mmaction2"])
def test_any_depth_and_width_with_an_empty_second_person(kind, toolbox):
    network, clips = peer(kind), torch.randn(3, 2, 11, 25, 3)
    clips[0, 1] = clips[1, :, 7:] = clips[2] = 0
    state = network.state_dict()
    if toolbox == "mmaction2":
        state = {f"module.{name}".replace("fc_cls", "fc"): value for name, value in state.items()}
        state = {
            "state_dict": state,
            "meta": {"seed": np.int64(3), "hub": Namespace(log=np.ones(2))},
        }
    torch.save(state, "peer.pth")
    model = stgraph.load("peer.pth")
    for ours in (model, stgraph.freeze(model)):
        assert_logits(ours(build_batch(clips, "ntu25")), network(clips).detach())


def test_settings_say_what_keys_cannot():
    network, clips = peer("stgcn", "body25", strides=(1, 1, 1)), torch.randn(1, 2, 8, 25, 3)
    torch.save(network.state_dict(), "peer.pth")
    model = stgraph.load(
        "peer.pth",
        "body25",
        strides=[1, 1, 1],
        classes=support.dump(Path("names.txt"), "\ufeffa\r\n\r\n b\r\n"),
    )
    assert_logits(model(build_batch(clips, "body25")), network(clips).detach())
    assert model.classes == ("a", "b")
    with pytest.raises(StgraphError, match="Did you mean 'strides'"):
        stgraph.load("peer.pth", stride=[1])
    with pytest.raises(StgraphError, match="25 joints, but layout coco17"):
        stgraph.load("peer.pth", "coco17")
    testing.check_importer("pyskl", "peer.pth")


class Runs:
    def __reduce__(self):
        return os.mkdir, ("ran",)


class Evaluates:
    def __reduce__(self):
        return eval, ("__import__('os').mkdir('ran')",)


@pytest.mark.parametrize("payload", [Runs(), Evaluates()])
@pytest.mark.parametrize("zipped", [True, False])
def test_nothing_in_a_checkpoint_is_run(payload, zipped):
    torch.save({"A": payload}, "bad.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(StgraphError, match=r"bad\.pt"):
        stgraph.load("bad.pt")
    assert not Path("ran").exists()


def test_foreign_layers_and_newer_formats_are_refused(tiny_run):
    torch.save(
        peer("stgcn").state_dict() | {"backbone.gcn.0.gcn.alpha": torch.ones(1)}, "other.pth"
    )
    with pytest.raises(StgraphError, match="alpha"):
        stgraph.load("other.pth")
    with safetensors.safe_open(tiny_run / "model.safetensors", "pt") as file:
        header = json.loads(file.metadata()["stgraph"]) | {"format": 2}
    save_file(
        load_file(tiny_run / "model.safetensors"),
        "new.safetensors",
        {"stgraph": json.dumps(header)},
    )
    with pytest.raises(StgraphError, match="Upgrade stgraph"):
        stgraph.load("new.safetensors")


def test_the_official_checkpoint_and_its_preprocessing(reference, real_data):
    torch.save(
        runpy.run_path(str(reference / "make_stgcn_checkpoint.py"))["seeded_state"](), "a.pt"
    )
    expected = np.load(reference / "stgcn_official.npz")
    arrays = expected["input_nctvm"].transpose(0, 4, 2, 3, 1)
    model = stgraph.load("a.pt", profile="stgcn-kinetics")
    files = [real_data / "kinetics/kinetics_val" / name for name in expected["clips"]]
    predictor, seen = stgraph.Predictor(model), []
    options = predictor.read_options(stgraph.data.ReadOptions())
    for file in files:
        clip = predictor.prepare.profile(stgraph.data.reading.read_one(file, options))
        array = np.concatenate([clip.keypoints, clip.confidence[..., None]], -1)
        seen.append(np.pad(array, ((0, 2 - clip.persons), (0, 300 - clip.frames), (0, 0), (0, 0))))
    assert np.allclose(seen, arrays, atol=1e-7)
    assert_logits(
        predictor.model(build_batch(arrays[..., :2], "openpose18", arrays[..., 2])),
        expected["logits"],
    )
    records = list(stgraph.predict("a.pt", files, profile="stgcn-kinetics"))
    best = torch.tensor(expected["logits"]).softmax(1).max(1)
    assert [int(record["label"]) for record in records] == best.indices.tolist()
    assert [record["score"] for record in records] == pytest.approx(best.values.tolist(), rel=1e-3)
    testing.check_importer("official", "a.pt")


def test_pyskls_trained_gesture_model(reference):
    expected, model = (
        np.load(reference / "stgcnpp_hagrid.npz"),
        stgraph.load(reference / "stgcnpp_hagrid.pth"),
    )
    assert_logits(model(build_batch(expected["input_nmtvc"], "hand21")), expected["logits"])


@pytest.mark.parametrize("layout", ["coco17", "hand21"])
def test_the_directed_partition_is_pyskls(reference, layout):
    topology = get_topology(layout)
    ours = partition(
        topology.adjacency(("joint", "link", "joint")), topology.nodes["joint"].depths, "directed"
    )
    assert np.allclose(ours.mT, np.load(reference / "adjacency.npz")[f"pyskl_spatial_{layout}"])


def test_pyskls_profiles():
    points, scores = people(0, 2, joints=25, dimensions=3)
    points[0, :3] = 0
    solid = default_registry().build("profile", {"name": "pyskl-3d"})(
        Clip(points, get_layout("ntu25"))
    )
    first = solid.keypoints[0, 0]
    assert solid.frames == 12 and not first[1].any() and not solid.keypoints[1, :3].any()
    assert np.allclose((first[8] - first[4])[1:], 0, atol=1e-4) and first[8, 0] > first[4, 0]
    assert np.linalg.norm(first[3]) == pytest.approx(
        np.linalg.norm(points[1, 0, 3] - points[1, 0, 1])
    )
    clip = Clip(
        points[1:, :, :17, :2], get_layout("coco17"), scores[1:, :, :17], image_size=(800, 400)
    )
    flat = default_registry().build("profile", {"name": "pyskl-2d", "stream": "bone"})(clip)
    assert np.allclose(
        flat.keypoints[0, :, 11],
        (points[1, :, 11, :2] - points[1, :, 0, :2]) / [400, 200],
        atol=1e-6,
    )
    for name in ("pyskl-3d", "pyskl-2d", "stgcn-ntu", "padded"):
        testing.check_profile(name, Clip(points, get_layout("ntu25")))
    testing.check_profile("stgcn-kinetics", clip)


def test_a_checkpoint_needs_a_profile_and_says_that_its_clips_are_unknown(cli):
    torch.save(peer("stgcnpp", "coco17").state_dict(), "peer.pth")
    root = write_folder("clips")
    assert "--profile" in cli("predict", "peer.pth", root, status=1).stderr
    result = json.loads(
        cli("eval", "peer.pth", "--dataset", root, "--profile", "pyskl-2d", "--json").stdout
    )
    assert result["trained_on_unknown_clips"] and result["test_clips"] == 6


@pytest.mark.parametrize("profile", [None, "pyskl-2d"])
def test_fine_tuning_a_checkpoint_gives_it_a_new_head(profile):
    network = peer("stgcnpp", "coco17", classes=60)
    torch.save(network.state_dict(), "peer.pth")
    write_folder("clips", write=support.write_openpose, joints=25)
    settings = {**SHORT, "stages.train.lr": 1e-9}
    result = stgraph.run(
        "stgcn", "clips", init="peer.pth", profile=profile, epochs=1, set=settings, **QUICK
    )
    model = stgraph.load(result.out)
    assert result.trained_on_unknown_clips and model.classes == ("sit", "wave")
    assert stgraph.evaluate(result.out).top1 == result.top1
    theirs = network.backbone.gcn[2].tcn.transform[2].weight
    torch.testing.assert_close(model.encoder.blocks[2].temporal.mix.weight, theirs)


def test_fine_tuning_a_run_says_when_it_has_seen_the_test_clips():
    root = write_folder("clips")
    first = support.train_on(root)
    (root / "train").rename(root / "old")
    (root / "test").rename(root / "train")
    (root / "old").rename(root / "test")
    assert stgraph.evaluate(first.out).test_clips_in_train == 6
    settings = {**SHORT, "stages.train.lr": 1e-9}
    second = stgraph.run("stgcn", root, init=first.out, epochs=1, set=settings, **QUICK)
    assert (second.test_clips_in_train, second.trained_on_unknown_clips) == (6, False)
    heads = [stgraph.load(result.out).classifier.scales[0].weight for result in (first, second)]
    torch.testing.assert_close(*heads)


def test_eval_of_one_run_an_ensemble_and_several_views(good_run, cli):
    reported = read_json(good_run / "result.json")
    alone = json.loads(cli("eval", good_run, "--json").stdout)
    assert all(alone[key] == reported[key] for key in ("top1", "top5", "mean_class_accuracy"))
    other = stgraph.run(**tiny({"input.streams": ["bone"]}, epochs=1))
    both = stgraph.evaluate([good_run, other.out], weights=[1, 0])
    assert both.top1 == reported["top1"] > both.runs[other.out]
    assert stgraph.evaluate([good_run, other.out], clips=3).top1 > both.runs[other.out]
    shutil.copy(good_run / "model.safetensors", "alone.safetensors")
    assert "--dataset" in cli("eval", "alone.safetensors", status=1).stderr
