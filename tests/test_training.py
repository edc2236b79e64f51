import errno
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import stgraph
from stgraph import StgraphError, testing
from stgraph.data import InputSpec
from stgraph.data.packed import PackedClips
from stgraph.data.prepare import Preparer
from stgraph.data.sampler import Sampler
from stgraph.data.timing import sample_positions
from stgraph.training import DataFacts, Step, checkpoint, loop
from stgraph.training.checkpoint import Checkpoint
from stgraph.training.feed import Feed, build_augmentations
from stgraph.training.folder import RunFolder, read_json
from stgraph.training.metrics import accuracy, wilson_interval
from stgraph.training.optimiser import learning_rate
from stgraph.training.resolve import resolve
from stgraph.training.settings import StageSettings
from stgraph_basics.stages import Supervised
from stgraph_datasets.demo import perform
from support import (
    QUICK,
    TINY,
    flags,
    people,
    same_weights,
    tiny,
    train_on,
    write_folder,
    write_wide,
)


class Killed(BaseException):
    pass


def history(run):
    lines = Path(run, "metrics.jsonl").read_text().splitlines()
    return [{**json.loads(line), "seconds": None} for line in lines]


def on_call(monkeypatch, owner, name, number, action):
    """Call `action` just before that call of a function."""
    original, calls = getattr(owner, name), itertools.count(1)

    def wrapper(*arguments, **options):
        if next(calls) == number:
            action()
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, wrapper)


def kill():
    raise Killed


def test_the_run_folder(tiny_run):
    result = read_json(tiny_run / "result.json")
    assert (result["train_clips"], result["labelled_clips"], result["test_clips"]) == (24, 24, 12)
    assert result["synthetic"] and result["protocol"] == "xsub" and result["left_out"] == []
    model = stgraph.load(tiny_run)
    assert result["parameters"] == sum(p.numel() for p in model.parameters()) and not model.training
    assert [(line["stage"], line["epoch"]) for line in history(tiny_run)] == [
        *(("pretrain", 1), ("pretrain", 2), ("train", 1), ("train", 2))
    ]
    last = history(tiny_run)[-1]
    assert last["loss"] == pytest.approx(last["cross_entropy"] + 0.1 * last["prediction"])
    assert "(synthetic)" in (tiny_run / "report.html").read_text()


def test_a_config_replays_the_run_and_another_seed_does_not(tiny_run, cli):
    state = torch.get_rng_state()
    shown = cli("run", "--config", tiny_run / "config.toml", "--out", "replay").stderr
    assert shown.startswith("Plugin tohjm, preset quick") and "synthetic" in shown
    assert same_weights(tiny_run, "replay") and torch.get_rng_state().equal(state)
    cli("run", "--config", tiny_run / "config.toml", "--seed", 1, "--out", "other")
    assert not same_weights(tiny_run, "other")


@pytest.mark.parametrize(
    ("owner", "name", "number"),
    [
        (Path, "replace", 1),  # While the settings are written,
        (Path, "replace", 2),  # before the clips are recorded,
        (Path, "replace", 7),  # between a checkpoint's writing and its renaming,
        (Path, "replace", 8),  # between a checkpoint and the metrics,
        (loop, "clip_gradients", 5),  # inside an epoch,
        (loop, "build_optimiser", 2),  # between the stages,
        (loop, "clip_gradients", 11),  # in the last epoch,
        (torch.nn.Module, "eval", 1),  # and when all that is left is testing.
    ],
)
def test_resuming_after_a_kill_gives_the_same_weights(tiny_run, monkeypatch, owner, name, number):
    arguments = tiny({"runtime.checkpoint_seconds": 0})
    with monkeypatch.context() as patch, pytest.raises(Killed):
        on_call(patch, owner, name, number, kill)
        stgraph.run(**arguments, out="run")
    stgraph.run(**TINY, out="run", resume=True)
    assert same_weights(tiny_run, "run") and history("run") == history(tiny_run)


def test_a_stage_with_state_of_its_own_resumes_exactly(monkeypatch):
    arguments = tiny({"stages.train.method": {"name": "consistency", "threshold": 0.0}}, labels=0.5)
    stgraph.run(**arguments, out="whole")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        on_call(patch, loop, "clip_gradients", 10, kill)
        stgraph.run(**arguments, out="run")
    stgraph.run(out="run", resume=True)
    assert same_weights("whole", "run")


def test_sigterm_saves_inside_an_epoch(tiny_run, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        on_call(patch, loop, "clip_gradients", 8, lambda: os.kill(os.getpid(), signal.SIGTERM))
        stgraph.run(**TINY, out="run")
    saved = Checkpoint.load(Path("run/checkpoint.pt"))
    assert (saved.stage, saved.step) == (1, 2) and signal.getsignal(
        signal.SIGTERM
    ) == signal.SIG_DFL
    stgraph.run(**TINY, out="run", resume=True)
    assert same_weights(tiny_run, "run")


def test_a_killed_process_resumes():
    arguments = tiny(epochs=12)
    command = [
        "run",
        "--plugin",
        "tohjm",
        "--dataset",
        "demo",
        "--epochs",
        "12",
        "--preset",
        "quick",
    ]
    command += [*flags(TINY["set"]), "--device", "cpu", "--out", "run", "--resume"]
    with subprocess.Popen(
        [sys.executable, "-m", "stgraph", *command], stderr=subprocess.DEVNULL
    ) as process:
        while (
            not Path("run/metrics.jsonl").exists() or not Path("run/metrics.jsonl").stat().st_size
        ):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert not Path("run/result.json").exists()
    stgraph.run(**arguments, out="run", resume=True)
    stgraph.run(**arguments, out="whole")
    assert same_weights("whole", "run")


def test_a_full_disk_leaves_the_last_checkpoint_whole(tiny_run, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(StgraphError, match="No space left"):
        on_call(patch, checkpoint, "write_atomically", 3, lambda: patch.setattr(os, "fsync", full))
        stgraph.run(**TINY, out="run")
    assert Checkpoint.load(Path("run/checkpoint.pt")).step == 3 and not list(
        Path("run").glob("*.partial")
    )
    stgraph.run(**TINY, out="run", resume=True)
    assert same_weights(tiny_run, "run")


def test_a_loss_that_is_not_finite_stops_the_run():
    with pytest.raises(StgraphError, match=r"not finite.*stage 'train'.*learning rate"):
        stgraph.run(**tiny({"stages.train.lr": 1e30}), out="run")
    saved = Checkpoint.load(Path("run/checkpoint.pt"))
    assert saved.stage == 1 and all(value.isfinite().all() for value in saved.stage_state.values())
    assert not Path("run/model.safetensors").exists()


def test_an_earlier_run_is_never_overwritten(tiny_run):
    before = {path: path.read_bytes() for path in tiny_run.glob("*.*")}
    with pytest.raises(StgraphError, match="already holds a run"):
        stgraph.run(**TINY, out=tiny_run)
    with pytest.raises(StgraphError, match="seed was 0 and is now 1"):
        stgraph.run(**tiny(seed=1), out=tiny_run, resume=True)
    assert stgraph.run(**TINY, out=tiny_run, resume=True).test_clips == 12
    assert before == {path: path.read_bytes() for path in tiny_run.glob("*.*")}
    Path("notes.txt").write_text("mine")
    with pytest.raises(StgraphError, match="not empty"):
        stgraph.run(**TINY, out=".", resume=True)
    with RunFolder(Path("busy")).locked(), pytest.raises(StgraphError, match="Another process"):
        stgraph.run(**TINY, out="busy")


def test_default_folders_and_changed_data():
    write_folder("clips")
    assert [train_on("clips").out for _ in range(2)] == ["runs/stgcn-clips", "runs/stgcn-clips-2"]
    Path("clips/train/sit/clip0.csv").touch()
    assert train_on("clips", resume=True).out == "runs/stgcn-clips-2"
    write_wide(Path("clips/train/sit/clip0"), *people(99))
    with pytest.raises(StgraphError, match="the data changed"):
        train_on("clips", resume=True)


@pytest.mark.parametrize("plugin", ["tohjm", "stgcn", "stgcnpp", "istgcn", "swift"])
def test_every_paper_preset_takes_a_step_at_full_size(plugin):
    write_folder(
        "clips", clips=1, write=lambda *a: write_wide(*a, "ntu25"), joints=25, dimensions=3
    )
    settings = {"input.frames": 16} | ({"stages.train.repeats": 1} if plugin == "swift" else {})
    result = stgraph.run(plugin, "clips", **QUICK | {"preset": "paper"}, epochs=1, set=settings)
    full = stgraph.create_model(plugin, "ntu25", 2, 4)
    assert result.parameters == sum(parameter.numel() for parameter in full.parameters())
    assert all(np.isfinite(line["loss"]) for line in history(result.out))


def test_the_papers_schedule():
    stage = resolve([{"plugin": "tohjm", "preset": "paper"}], DataFacts()).stages["train"]
    rates = [learning_rate(stage, epoch * 7, 7) for epoch in (0, 29, 30, 40, 50)]
    assert rates == pytest.approx([0.1, 0.1, 0.01, 0.001, 0.0001])
    assert (stage.optimiser, stage.batch_size, stage.weight_decay) == ("sgd", 24, 5e-4)


def feed_of(persons, labels):
    spec, layout = InputSpec(4), stgraph.get_layout("coco17")
    clips = [stgraph.Clip(np.random.default_rng(0).random((n, 4, 17, 2)), layout) for n in persons]
    sampler = Sampler(PackedClips.of(list(map(Preparer(spec), clips))), spec, torch.device("cpu"))
    return Feed(sampler, np.arange(len(clips)), labels, [], 1.0)


@pytest.mark.parametrize(("balance", "drawn"), [(0, [100, 4]), (0.5, [87, 17]), (1, [52, 52])])
def test_rare_classes_are_drawn_more_often(balance, drawn):
    labels = np.repeat([0, 1, -1], [100, 4, 50])
    settings = StageSettings({}, batch_size=8, balance=balance)
    order = feed_of([1] * 154, labels).epoch("labelled", settings, 1, torch.Generator())
    assert np.bincount(labels[order.ravel()]) == pytest.approx(drawn, abs=1)


def test_accuracy_figures():
    scores = np.array([[6, 5, 4, 3, 2, 1]] * 4, np.float32)
    figures = accuracy(scores, np.array([0, 0, 4, 5]), np.array([True, False, False, False]))
    assert (figures["top1"], figures["top5"], figures["test_clips_in_train"]) == (0.5, 0.75, 1)
    assert (
        figures["mean_class_accuracy"] == figures["top1_without_duplicates"] == pytest.approx(1 / 3)
    )
    assert wilson_interval(90, 100) == pytest.approx([0.8256, 0.9448], abs=1e-4)


def test_the_demo_can_be_learned(good_run):
    assert read_json(good_run / "result.json")["top1"] > 0.7


def test_every_step_and_rank_gets_its_share_of_second_persons():
    feed = feed_of([2] * 24 + [1] * 40, np.zeros(64, int))
    order = feed.epoch("all", StageSettings({}, batch_size=16), 2, torch.Generator())
    assert sorted(order.flat) == list(range(64))
    assert all(((order[:, rank::2] < 24).sum(1) == 3).all() for rank in (0, 1))


def test_margins_leave_off_both_ends_unless_a_window_is_given():
    spec, lengths = InputSpec(5, margin=0.05), torch.tensor([1, 10, 61])
    assert sample_positions(lengths, spec).at[:, [0, -1]].tolist() == [[0, 0], [0, 9], [3, 57]]
    assert sample_positions(lengths, spec, 0.0, 1.0).at[2, [0, -1]].tolist() == [0, 60]


def test_a_warp_changes_the_pace_but_keeps_the_order_and_the_ends():
    warp = torch.tensor([[1.0, 1, -1, -1], [1, -1, 1, -1]])
    spec, lengths = InputSpec(32), torch.full((4,), 101)
    at, even = (sample_positions(lengths, spec, warp=w).at for w in (warp, None))
    assert (at.diff() > 0).all() and ((at - even).abs().amax(1) > 15).all()
    assert at[:, [0, -1]].allclose(even[:, [0, -1]])
    ahead = [sample_positions(lengths, spec, horizon=3, warp=w).at for w in (warp, None)]
    assert ahead[0].equal(ahead[1])


def test_accuracy_by_class():
    scores, labels = np.eye(3)[[0, 0, 2, 0]], np.array([0, 0, 2, 2])
    figures = accuracy(scores, labels, labels < 0)
    assert (figures["class_accuracy"], figures["mean_class_accuracy"]) == ([1, None, 0.5], 0.75)


def test_the_teachers_view_of_a_clip_is_testings():
    spec = InputSpec(8, margin=0.1)
    clips = PackedClips.of([Preparer(spec)(perform("walk", subject)) for subject in range(3)])
    sampler, turn = Sampler(clips, spec, torch.device("cpu")), {"rotate": {}}
    augmentations = build_augmentations(turn, clips.form.layout)
    feed = Feed(sampler, np.array([2, 0]), np.zeros(2, int), augmentations, 0.5, 1.0)
    plain = Step(feed, np.array([0]), torch.Generator(), 0, 1).plain()
    assert plain.points.equal(sampler.poses(np.array([2]), 0.1, 0.9).points)


def test_a_stage_is_prepared_before_every_forward_even_the_first():
    class Prepared(Supervised):
        prepared = None

        def before_step(self, step):
            self.prepared = step

        def forward(self, step):
            assert self.prepared is step
            return super().forward(step)

    testing.check_stage(Prepared)
