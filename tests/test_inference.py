import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import stgraph
import support
from benchmarks import baseline
from stgraph import Clip, StgraphError, get_layout
from stgraph.inference.export import export_onnx
from stgraph.inference.jumps import without_jumps
from stgraph.inference.segments import segments
from stgraph.training.folder import read_json
from stgraph.training.serving import fit_temperature
from stgraph_datasets.demo import perform
from stgraph_datasets.puppet import ACTIONS
from support import ROOT, dump, people, routine, write_npy

CLEAR = ["squat", "walk", "bow"]


@pytest.fixture(scope="module")
def model(good_run):
    return stgraph.load(good_run)


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def clip_of(keypoints, fps=30.0):
    return Clip(keypoints.reshape(-1, *keypoints.shape[-3:]), get_layout("kinect20"), fps=fps)


def test_predicting_the_test_clips_gives_the_runs_accuracy(good_run, cli):
    truth = [(subject, action) for subject in (1, 3, 5, 7) for action in ACTIONS]
    files = [write_npy(Path(f"{a} {s}"), perform(a, s).keypoints) for s, a in truth]
    found = records(cli("predict", good_run / "model.safetensors", *files, "--json"))
    right = [record["label"] == action for record, (_, action) in zip(found, truth, strict=True)]
    assert np.mean(right) == read_json(good_run / "result.json")["top1"]
    (alone,) = stgraph.predict(good_run, files[5])
    assert (alone["file"], alone["score"]) == (
        str(files[5]),
        pytest.approx(found[5]["score"], abs=1e-5),
    )


def test_bad_and_empty_files_among_good_ones(good_run, cli):
    good = support.write_ntu(Path("good"), people(0, joints=25, dimensions=3)[0])
    nobody, flat = (
        write_npy(Path("nobody"), np.zeros((5, 20, 3))),
        support.write_alphapose(Path("flat"), *people(0)),
    )
    result = cli(
        "predict",
        good_run,
        dump(Path("bad.json"), "{"),
        "absent.csv",
        flat,
        nobody,
        good,
        "--json",
        status=1,
    )
    found = records(result)
    assert ["error" in record for record in found] == [True, True, True, False, False]
    assert "lacks" in found[2]["error"] and "bad.json" in result.stderr
    assert found[3]["label"] is None and found[4]["label"] in ACTIONS
    assert "nobody is in it" in cli("predict", good_run, nobody, good).stdout


def test_frames_named_one_by_one_are_one_clip():
    run = support.train_on(support.write_folder("clips")).out
    folder = support.write_openpose(Path("frames"), *people(0, joints=25))
    (whole,), (globbed,) = (
        stgraph.predict(run, files) for files in (folder, sorted(folder.iterdir()))
    )
    assert (globbed["file"], globbed["score"]) == (str(folder / "my_video"), whole["score"])


def test_each_person_gets_their_own_label(good_run, model, cli):
    clips = [perform(action, 0) for action in CLEAR]
    crowd = np.zeros((3, max(clip.frames for clip in clips), 20, 3), np.float32)
    for place, clip in enumerate(clips):
        crowd[place, : clip.frames] = (clip.keypoints[0] + [3 * place, 0, 0]) * clip.valid[
            0, ..., None
        ]
    (record,) = records(
        cli("predict", good_run, write_npy(Path("crowd"), crowd), "--per-person", "--json")
    )
    assert [person["label"] for person in record["persons"]] == CLEAR and record[
        "persons_left_out"
    ] == 1


def test_frame_scores_vote_for_the_clips_label(model):
    predictor, clip = stgraph.Predictor(model), perform("kick", 1)
    padded = clip_of(np.pad(clip.keypoints, ((0, 0), (5, 3), (0, 0), (0, 0))))
    scores = predictor.per_frame(padded)
    assert (
        scores.logits.shape == (1, padded.frames, 12)
        and (scores.weights[0] > 0).tolist() == padded.present[0].tolist()
    )
    mean = torch.tensor(np.average(scores.logits[0], 0, scores.weights[0]))
    answer = predictor(clip)
    assert model.classes[scores.vote()] == answer.label
    assert (mean / model.spec.serving.temperature).softmax(0).max() == pytest.approx(
        answer.score, abs=1e-4
    )


def test_embeddings(model):
    clips = [
        perform("walk", 0),
        perform("walk", 2),
        perform("squat", 0),
        clip_of(np.zeros((2, 20, 3), np.float32)),
    ]
    vectors = stgraph.Predictor(model).embed(clips)
    distances = np.linalg.norm(vectors - vectors[0], axis=1)
    assert vectors.shape == (4, 48) and distances[1] < distances[2] and np.isnan(vectors[3]).all()


def test_calibration(model):
    logits = torch.randn(4000, 5) * 2
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0]
    assert fit_temperature((3 * logits).softmax(1), labels) == pytest.approx(3, rel=0.1)
    assert model.spec.serving.temperature != 1


def test_windows_find_actions_and_leave_idle_time_alone(good_run, model, cli):
    keypoints, middles = routine(CLEAR)
    (record,) = records(
        cli(
            "predict",
            good_run,
            "--window",
            write_npy(Path("long"), keypoints),
            "--fps",
            30,
            "--json",
        )
    )

    def at(found, time):
        return next((one["label"] for one in found if one["start"] <= time < one["end"]), None)

    assert [at(record["segments"], middle) for middle in middles] == CLEAR
    assert at(record["segments"], 0.1) is None and not record["fps_assumed"]
    predictor = stgraph.Predictor(model)
    for other in (clip_of(keypoints[::2], 15), clip_of(keypoints.repeat(2, 0), 60)):
        found = [
            {"label": s.label, "start": s.start, "end": s.end} for s in segments(predictor, other)
        ]
        assert [at(found, middle) for middle in middles] == CLEAR
    assert not list(segments(predictor, clip_of(np.tile(keypoints[:30], (9, 1, 1)))))


def test_a_pause_shorter_than_a_window_gets_no_label(model):
    action = perform("squat", 0).keypoints[0]
    pause = np.repeat(action[-1:], 45, 0)
    found = list(
        segments(stgraph.Predictor(model), clip_of(np.concatenate([action, pause, action])))
    )
    middle = (len(action) + 22) / 30
    assert len(found) >= 2 and not any(one.start <= middle <= one.end for one in found)


def test_live_follows_people_who_come_and_go(model):
    live, (busy, middles) = stgraph.Live(model, fps=30), routine(["squat"], pause=80)
    idle, labels = np.tile(busy[:40], (9, 1, 1)) + [4, 0, 0], {}
    for frame, pose in enumerate(busy):
        poses = [pose, idle[frame]] if 10 <= frame < 90 else [pose]
        for person, answer in live.update(poses[:: 1 if frame % 2 else -1]).items():
            labels.setdefault(person, []).append(answer.label)
    assert list(map(len, labels.values())) == [len(busy), 80] and not any(labels[1])
    assert labels[0][round(middles[0] * 30) + 25] == "squat" and not any(labels[0][:40])
    assert live.update([]) == {} and list(live.update(busy[0], ids=[42])) == [42]
    with pytest.raises(StgraphError, match="A frame is"):
        live.update(np.ones((17, 3)))


def test_live_from_standard_input(good_run, cli):
    lines = [json.dumps({"keypoints": [pose.tolist()]}) for pose in perform("walk", 0).keypoints[0]]
    found = records(
        cli("predict", good_run, "-", input="\n".join([*lines[:3], "{", *lines[3:]]), status=1)
    )
    assert "error" in found[3] and found[-1]["persons"][0]["label"] == "walk"


@pytest.mark.parametrize(
    ("name", "layout", "channels", "settings"),
    [
        ("tohjm", "coco17", 3, {"encoder.widths": [8], "encoder.strides": [2]}),
        ("stgcn", "ntu25", 3, {"input.sampling": "pad", "input.normalise": False}),
        ("stgcnpp", "ntu25", 3, {"input.sampling": "pick", "input.align": True}),
        ("istgcn", "hand21", 2, {}),
        ("swift", "kinect20", 3, {"input.persons": 1}),
        ("swift", "coco17", 3, {"input.streams": ["joint", "partner"], "encoder.partners": True}),
    ],
)
def test_onnx_takes_any_clips_persons_and_frames(name, layout, channels, settings):
    runtime, scored = pytest.importorskip("onnxruntime"), layout == "coco17"
    small = {"encoder.widths": [8, 12], "encoder.strides": [1, 2], "input.frames": 16, **settings}
    model = stgraph.create_model(
        name, layout, 4, channels, confidence=scored, preset="quick", set=small
    )
    export_onnx(model, Path("model.onnx"))
    session, predictor, form = (
        runtime.InferenceSession("model.onnx"),
        stgraph.Predictor(model),
        model.spec.form,
    )
    for clips, persons, frames in ((1, 1, 1), (2, 3, 40), (1, 2, 9)):
        points, scores = people(0, clips * persons, frames, form.layout.num_joints, form.dimensions)
        scores[:, : frames // 8] = scores[-1, frames // 2 + 1 :] = scores[0, :, 2] = 0
        points = np.where(scores[..., None] > 0, points / 100, 0).reshape(
            clips, persons, *points.shape[1:]
        )
        scores = scores.reshape(points.shape[:-1])
        raw = np.concatenate([points, scores[..., None]], -1) if scored else points
        ours = [
            predictor.prepare(Clip(k, form.layout, s if scored else None))
            for k, s in zip(points, scores, strict=True)
        ]
        theirs = torch.tensor(session.run(None, {"keypoints": raw})[0]).log_softmax(1)
        assert np.allclose(
            theirs, np.log([found.scores for found in predictor.score(ours)]), atol=1e-4
        )


def test_onnx_of_another_toolboxs_checkpoint(cli):
    runtime = pytest.importorskip("onnxruntime")
    network, clips = (
        baseline.Network("stgcn", "coco17", 3, 4, (8,), (1,)).eval(),
        torch.randn(2, 2, 9, 17, 3),
    )
    clips[0, 1] = 0
    torch.save(network.state_dict(), "peer.pth")
    cli("export", "peer.pth", "--out", "peer.onnx")
    logits = runtime.InferenceSession("peer.onnx").run(None, {"keypoints": clips.numpy()})[0]
    assert np.allclose(logits, network(clips).detach(), atol=1e-4)


def test_the_onnx_example_needs_no_stgraph(good_run, cli):
    pytest.importorskip("onnxruntime")
    cli("export", good_run, "--out", "model.onnx")
    files = [str(write_npy(Path(action), perform(action, 1).keypoints[0])) for action in ACTIONS]
    code = "import runpy, sys; sys.modules['torch'] = sys.modules['stgraph'] = None\n"
    code += "del sys.argv[0]; runpy.run_path(sys.argv[0])"
    command = [sys.executable, "-c", code, ROOT / "examples/onnx_predict.py", "model.onnx", *files]
    theirs = map(json.loads, subprocess.check_output(command, text=True).splitlines())
    for ours, other in zip(stgraph.predict(good_run, files), theirs, strict=True):
        assert (ours["label"], ours["score"]) == (
            other["label"],
            pytest.approx(other["score"], abs=1e-4),
        )
    assert str(ROOT).encode() not in Path("model.onnx").read_bytes()


def test_show(good_run, cli):
    cli("show", support.write_alphapose(Path("flat"), *people(0, 2)), "--out", "flat.gif")
    walk = write_npy(Path("walk"), perform("walk", 0).keypoints[:, :10])
    cli("show", walk, "--out", "plain.gif", "--scales")
    cli("show", walk, "--out", "labelled.gif", "--scales", "--run", good_run)
    with Image.open("flat.gif") as flat, Image.open("plain.gif") as plain:
        assert (flat.n_frames, plain.width) == (12, 3 * flat.width)
    assert Path("plain.gif").read_bytes() != Path("labelled.gif").read_bytes()


def test_the_report_is_self_contained(tiny_run):
    page = (tiny_run / "report.html").read_text()
    for section in (
        "Confusion matrix",
        "confident mistakes",
        "Predicted poses",
        "Mined joints",
        "Attention of each",
    ):
        assert section in page
    assert page.count("src=") == page.count('src="data:') > 5 and "<script" not in page


def test_tensorboard_logs(tiny_run):
    pytest.importorskip("tensorboardX")
    (events,) = (tiny_run / "tensorboard/train").iterdir()
    assert events.read_bytes().count(b"train/loss") == 2


@pytest.mark.parametrize("example", ["stock_pyg_layers.py", "plain_loop.py"])
def test_the_pyg_examples_learn(example):
    losses = runpy.run_path(str(ROOT / "examples" / example))["losses"]
    assert losses and all(last < first for first, last in losses.values())


def test_a_jump_between_two_still_poses_gets_no_live_label(good_run):
    live = stgraph.Live(stgraph.load(good_run))
    frames = perform("wave", 0).keypoints[0]
    still = np.repeat(frames[[0, len(frames) // 2]], 90, 0)
    assert {answer.label for pose in still for answer in live.update(pose).values()} == {None}
    assert any(answer.label for pose in frames for answer in live.update(pose).values())


def test_a_lone_jump_is_undone_for_its_person_alone():
    points = np.ones((2, 6, 17, 2), np.float32)
    points[0, 3:] = 5
    points[0, 0, 4] = 0  # Missing, and to stay so.
    points[1] += np.arange(6)[:, None, None]
    steady = without_jumps(stgraph.Clip(points, stgraph.get_layout("coco17"))).keypoints
    np.testing.assert_array_equal(steady[0], np.where(points[0] == 0, 0, 5))
    np.testing.assert_array_equal(steady[1], points[1])
