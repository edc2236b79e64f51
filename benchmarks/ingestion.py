"""Building the store from NTU and Kinetics files: speed, memory, size, and reopening.

NTU files are generated, with NTU's lengths and share of second persons. Kinetics files are links
to the real ones in $STGRAPH_DATA/kinetics.
"""

import itertools
import os
import tempfile
import time
from pathlib import Path

import click
import numpy as np

import stgraph
from benchmarks.measure import command, row

PADDED_BYTES = {"ntu60": 300 * 2 * 25 * 3 * 4, "kinetics": 300 * 2 * 18 * 3 * 4}


def ntu_text(random, frames, bodies):
    lines, rest = [str(frames)], random.normal(0, [0.15, 0.5, 0.1], (bodies, 25, 3)) + [0, 0, 3]
    for _ in range(frames):
        lines.append(str(bodies))
        for body, joints in enumerate(rest + random.normal(0, 0.01, rest.shape)):
            lines += [f"{72057594037931101 + body} 0 1 1 1 1 0 0.02764709 0.05745083 2", "25"]
            others = random.uniform(0, 1, (25, 8)) * [512, 424, 1920, 1080, 1, 1, 1, 1]
            lines += [
                " ".join(f"{value:.7g}" for value in line) + " 2"
                for line in np.hstack([joints, others])
            ]
    return "\r\n".join(lines) + "\r\n"


def ntu_originals(folder):
    random, files = np.random.default_rng(0), [folder / f"{index}.skeleton" for index in range(110)]
    for index, file in enumerate(files):
        frames = int(np.clip(random.lognormal(4.36, 0.36), 32, 300))  # A mean of 84, as NTU's.
        file.write_text(ntu_text(random, frames, 1 + (index % 11 < 2)))
    return files


def link_dataset(name, originals, count, root):
    """`count` names for the originals, laid out as the publisher does."""
    numbers = itertools.product(range(1, 18), range(1, 4), range(1, 41), range(1, 3), range(1, 61))
    for index, original in zip(range(count), itertools.cycle(originals)):
        if name == "ntu60":
            path = root / "S{:03}C{:03}P{:03}R{:03}A{:03}.skeleton".format(*next(numbers))
        else:
            path = root / ("kinetics_train" if index % 13 else "kinetics_val") / f"{index:011}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(original)
    return root


def build(name, originals, count, scratch):
    root, cache = (
        link_dataset(name, originals, count, scratch / f"{name}-{count}"),
        scratch / f"cache-{name}-{count}",
    )
    seconds, peak = command("inspect", name, "--root", root, STGRAPH_CACHE=str(cache))
    size = sum(file.stat().st_size for file in cache.rglob("*") if file.is_file())
    row(
        name,
        count,
        f"{seconds:.1f}",
        round(count / seconds),
        round(peak),
        f"{size / count / PADDED_BYTES[name]:.0%}",
    )


def reopen(count, scratch):
    """Each clip is a file of its own, so that the check for changes has its full work."""
    clip = (
        '{"data": [{"frame_index": 1, "skeleton": [{"pose": [%s], "score": [%s]}]}], "label": "a"}'
    )
    text, root = clip % (", ".join(["0.5"] * 36), ", ".join(["1"] * 18)), scratch / "many"
    for folder in ("kinetics_train", "kinetics_val"):
        (root / folder).mkdir(parents=True)
    for index in range(count):
        (
            root / ("kinetics_train" if index % 13 else "kinetics_val") / f"{index:011}.json"
        ).write_text(text)
    os.environ["STGRAPH_CACHE"] = str(scratch / "cache-many")
    timings = []
    for _ in range(4):
        started = time.perf_counter()
        stgraph.inspect("kinetics", root=root)
        timings.append(time.perf_counter() - started)
    row("Reopen and inspect", count, f"{sorted(timings[1:])[1]:.2f}")


@click.command(help=__doc__)
@click.option("--clips", default=3000, help="The smaller size; the larger is ten times that.")
@click.option("--reopened", default=260_000)
def main(clips, reopened):
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        sources = {"ntu60": ntu_originals(scratch)}
        if real := sorted(
            Path(os.environ.get("STGRAPH_DATA", "")).glob("kinetics/kinetics_*/*.json")
        ):
            sources["kinetics"] = [path.resolve() for path in real]
        row("Dataset", "Files", "Seconds", "Files a second", "Peak MB", "Store / padded arrays")
        for (dataset, originals), count in itertools.product(sources.items(), (clips, 10 * clips)):
            if count:
                build(dataset, originals, count, scratch)
        if reopened:
            reopen(reopened, scratch)


if __name__ == "__main__":
    main()
