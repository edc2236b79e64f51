"""A training step and inference, against a padded network with the same layers.

Each side has a process of its own, and they take turns. Clips are random, in float32.
"""

import multiprocessing
import pkgutil
import time
from itertools import product
from statistics import median

import click
import torch

import stgraph
from benchmarks.measure import peak_megabytes, row
from stgraph.memory import reuse_freed_memory


def clips_of(count, frames, mix):
    """NTU's mix has a second person in 2 clips of 11, and a slot for one in all."""
    clips = torch.randn(count, 1 + mix, frames, 25, 3, generator=torch.Generator().manual_seed(0))
    clips[round(count * 2 / 11) :, 1:] = 0
    return clips


def serve(pipe, peer, tuned, kind, training, clips):
    if tuned:
        reuse_freed_memory()
    if peer:
        model = pkgutil.resolve_name(peer)(kind, "ntu25", 3, 60)
    else:
        model = stgraph.create_model(kind, "ntu25", 60, set={"backbone.dropout": 0.0})
    for parameter in model.parameters():  # As after training: ST-GCN++'s graph is dense by then.
        parameter.data += 1e-3 * torch.randn_like(parameter)
    optimiser = torch.optim.SGD(model.parameters(), 1e-3, 0.9, nesterov=True, fused=not peer)
    if not training:
        model = model.eval() if peer else stgraph.freeze(model)
    before = peak_megabytes()
    while pipe.recv():
        started = time.perf_counter()
        with torch.set_grad_enabled(training):
            logits = model(clips if peer else stgraph.build_batch(clips, "ntu25"))
        if training:
            torch.nn.functional.cross_entropy(logits, torch.arange(len(clips)) % 60).backward()
            optimiser.step()
            optimiser.zero_grad()
        pipe.send((time.perf_counter() - started, peak_megabytes() - before))


def compare(sides, case, repeats):
    """Median milliseconds and peak megabytes of each side."""
    context, pipes = multiprocessing.get_context("spawn"), []
    for side in sides:
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=(theirs, *side, *case), daemon=True).start()
        pipes.append(ours)
    turns = [[pipe.send(True) or pipe.recv() for pipe in pipes] for _ in range(repeats + 2)]
    for pipe in pipes:
        pipe.send(False)
    return [
        (1000 * median(t for t, _ in side[2:]), side[-1][1]) for side in zip(*turns, strict=True)
    ]


@click.command(help=__doc__)
@click.option("--clips", default=11)
@click.option("--frames", default=64)
@click.option("--repeats", default=7)
@click.option("--peer", default="benchmarks.baseline:Network", help="Takes `Network`'s arguments.")
@click.option("--same-allocator", is_flag=True, help="Give the peer stgraph's malloc setting too.")
def main(clips, frames, repeats, peer, same_allocator):
    row("Network", "Job", "Clips", "stgraph ms", "Peer ms", "Ratio", "stgraph MB", "Peer MB")
    for kind, training, mix in product(("stgcn", "stgcnpp"), (True, False), (True, False)):
        case = (kind, training, clips_of(clips, frames, mix))
        (ours, our_peak), (theirs, their_peak) = compare(
            [(None, True), (peer, same_allocator)], case, repeats
        )
        names = kind, "training" if training else "inference", "NTU's mix" if mix else "one person"
        row(
            *names,
            round(ours),
            round(theirs),
            f"{theirs / ours:.2f}",
            round(our_peak),
            round(their_peak),
        )


if __name__ == "__main__":
    main()
