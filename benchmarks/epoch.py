"""An NTU-sized training epoch on a GPU: `stgraph run` against the padded baseline.

The baseline is timed as toolboxes ship it, and with bfloat16 and `torch.compile`. Its batches
are already on the device, so its loader costs it nothing. The second of two epochs is timed.
"""

import json
import pkgutil
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import torch

import stgraph
from benchmarks.measure import row
from benchmarks.models import clips_of
from stgraph.data import Dataset, Example, Source


class NtuSized(Dataset):
    """Random clips in NTU's layout, with its share of second persons."""

    synthetic = True

    def __init__(self, request, *, clips: int = 40_091):
        self.clips = clips

    def watched(self):
        return []

    def sources(self):
        return [Source("random", "any", self.load, local=True)]

    def load(self, options):
        random, layout = np.random.default_rng(0), stgraph.get_layout("ntu25")
        for index in range(self.clips + 60):
            keypoints = random.standard_normal((1 + (index % 11 < 2), 84, 25, 3), np.float32)
            split = "train" if index < self.clips else "test"
            yield Example(str(index), stgraph.Clip(keypoints, layout), str(index % 60), split)


class Plugin:
    @stgraph.hookimpl
    def register_datasets(self, register):
        register("ntu-sized", NtuSized)


def ours(kind, clips, batch, frames, device):
    settings = {"dataset.clips": clips, "input.frames": frames, "input.sampling": "pick"}
    settings |= {
        "stages.train.batch_size": batch,
        "backbone.dropout": 0.0,
        "runtime.compile": device != "cpu",
    }
    with tempfile.TemporaryDirectory() as out:
        stgraph.run(
            kind,
            "ntu-sized",
            preset="paper",
            epochs=2,
            set=settings,
            device=device,
            out=out,
            quiet=True,
        )
        first, second = map(json.loads, Path(out, "metrics.jsonl").read_text().splitlines())
    return first["seconds"], second["seconds"] - first["seconds"]


def baseline(peer, kind, clips, batch, frames, device, tuned):
    model = pkgutil.resolve_name(peer)(kind, "ntu25", 3, 60).to(device)
    forward = torch.compile(model, disable=device == "cpu") if tuned else model
    optimiser = torch.optim.SGD(model.parameters(), 0.01, 0.9, nesterov=True)
    x, labels = (
        clips_of(batch, frames, mix=True).to(device),
        torch.arange(batch, device=device) % 60,
    )
    for steps in (5, -(-clips // batch)):
        started = time.perf_counter()
        for _ in range(steps):
            with torch.autocast(device, torch.bfloat16, enabled=tuned):
                loss = torch.nn.functional.cross_entropy(forward(x), labels)
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        loss.item()
    return time.perf_counter() - started


@click.command(help=__doc__)
@click.option("--clips", default=40_091)
@click.option("--batch", default=128)
@click.option("--frames", default=100)
@click.option("--device", default="cuda")
@click.option("--peer", default="benchmarks.baseline:Network", help="Takes `Network`'s arguments.")
@click.argument("networks", nargs=-1)
def main(peer, networks, **size):
    stgraph.plugin.default_registry().add(Plugin(), "benchmark")
    row(
        "Network",
        "stgraph s",
        "As shipped s",
        "Ratio",
        "bfloat16 and compiled s",
        "Ratio",
        "stgraph's start and first epoch s",
    )
    for kind in networks or ("stgcn", "stgcnpp"):
        first, mine = ours(kind, **size)
        plain, tuned = (baseline(peer, kind, **size, tuned=t) for t in (False, True))
        row(
            kind,
            f"{mine:.1f}",
            f"{plain:.1f}",
            f"{plain / mine:.2f}",
            f"{tuned:.1f}",
            f"{tuned / mine:.2f}",
            round(first),
        )


if __name__ == "__main__":
    main()
