"""Every recipe through each interface that users call, on a small and a larger input."""

import os
import tempfile
from pathlib import Path

import click
import numpy as np
import torch
from torch_geometric.data import Batch

import stgraph
from benchmarks.measure import command, median_seconds, row
from stgraph.api.datasets import open_dataset
from stgraph.data.sampler import Sampler
from stgraph.memory import reuse_freed_memory
from stgraph.training import DataFacts, StageSpec, Step
from stgraph.training.feed import Feed, build_augmentations
from stgraph.training.optimiser import build_optimiser
from stgraph.training.resolve import resolve
from stgraph_basics.augmentations import mirror_some
from stgraph_basics.stages import Supervised
from stgraph_datasets.demo import perform

RECIPES = ("tohjm", "stgcn", "stgcnpp", "istgcn", "swift")


def commands(folder, recipes):
    files = [folder / f"{index}.npy" for index in range(500)]
    for index, file in enumerate(files):
        np.save(file, perform("wave", index).keypoints)
    row("Recipe", "run, 1 epoch", "eval, 240 clips", "predict, 1 file", "predict, 500 files")
    for name in recipes:
        out = folder / name
        timings = [
            command("run", "--plugin", name, "--dataset", "demo", "--epochs", 1, "--out", out),
            command("eval", out),
            command("predict", out, files[0]),
            command("predict", out, *files),
        ]
        row(name, *(f"{seconds:.1f} s, {peak:.0f} MB" for seconds, peak in timings))
    row("--help", f"{min(command('--help')[0] for _ in range(3)):.2f} s")


def builders():
    row("Clips x frames", "build_batch ms", "build_graph and PyG's collation ms")
    for clips, frames in ((1, 30), (64, 64), (200, 300)):
        keypoints = torch.randn(clips, 1, frames, 25, 3)
        timings = (
            lambda k=keypoints: stgraph.build_batch(k, "ntu25"),
            lambda k=keypoints: Batch.from_data_list([stgraph.build_graph(c, "ntu25") for c in k]),
        )
        row(
            f"{clips} x {frames}",
            *(f"{1000 * median_seconds(action, 3):.1f}" for action in timings),
        )


def step_shares(name, preset, clips):
    """Milliseconds of a step, and the shares of loading and of the decoder with its loss."""
    config = resolve([{"plugin": name, "preset": preset}], DataFacts(joints=20))
    store = open_dataset({"name": "demo"}, config.data, config.input)[1]
    form, every = store.clips.form, np.arange(len(store))
    augmentations = build_augmentations(config.augment, form.layout)
    sampler = Sampler(store.clips, config.input, torch.device("cpu"))
    step = Step(
        Feed(sampler, every, every * 0, augmentations, config.crop, config.warp),
        every[:clips],
        torch.Generator(),
        0,
        1,
    )
    model = stgraph.create_model(name, form.layout, 12, preset=preset)
    mining = stgraph.create_loss(**config.loss) if config.loss else None
    settings = config.stages["train"]
    stage = Supervised(StageSpec(model, mining, torch.ones(12)), mirror=settings.method["mirror"])
    optimiser = build_optimiser(stage, settings)

    def load():
        poses = step.poses(stage.horizon)
        return model.graph_of(mirror_some(poses, step.generator, form.layout, stage.mirror)[0])

    def train():
        stage(step)["loss"].backward()
        optimiser.step()
        optimiser.zero_grad()

    def decode():
        prediction = model.decoder(features, graph)
        mining(prediction.values.square().sum(-1), prediction.valid).backward()

    repeats = 25 if preset == "quick" else 3
    whole = median_seconds(train, repeats)
    shares = [median_seconds(load, 25) / whole]
    if model.decoder:
        with torch.no_grad():
            features, graph = model.encode(step.graph(step.poses()))
        features = features._replace(scales=[x.clone().requires_grad_() for x in features.scales])
        shares.append(median_seconds(decode, repeats) / whole)
    return f"{1000 * whole:.0f}", *(f"{share:.1%}" for share in shares)


def live(run):
    torch.set_num_threads(1)
    frames = perform("wave", 0).keypoints[0]
    row("Live on one core: people", "ms an update")
    for people in (1, 4):
        stream, apart = (
            stgraph.Live(stgraph.load(run)),
            np.arange(people)[:, None, None] * [3, 0, 0],
        )
        for pose in np.tile(frames, (2, 1, 1)):
            stream.update(pose + apart)
        row(
            people,
            f"{1000 * median_seconds(lambda s=stream, a=apart: s.update(frames[9] + a), 99):.1f}",
        )


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["commands", "builders", "steps", "live"]))
def main(parts):
    parts = parts or ("commands", "builders", "steps", "live")
    reuse_freed_memory()
    with tempfile.TemporaryDirectory() as name:
        os.environ["STGRAPH_CACHE"] = name
        if {"commands", "live"} & set(parts):
            commands(Path(name), RECIPES if "commands" in parts else ["swift"])
        if "builders" in parts:
            builders()
        if "steps" in parts:
            row("Recipe", "Preset", "Clips", "Step ms", "Loading", "Decoder and mining")
            cases = [(name, "quick", 32) for name in RECIPES]
            for case in (
                *cases,
                ("stgcn", "standard", 16),
                ("tohjm", "standard", 16),
                ("tohjm", "paper", 2),
            ):
                row(*case, *step_shares(*case))
        if "live" in parts:
            live(Path(name, "swift"))


if __name__ == "__main__":
    main()
