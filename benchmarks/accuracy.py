"""Accuracy over seeds. Stop it at any time: the same command goes on where it was.

Needs `ucla` and `utd-mhad` in $STGRAPH_DATA.
"""

from itertools import islice
from pathlib import Path
from statistics import mean, stdev

import click
from loky import get_reusable_executor

import stgraph
from benchmarks import long_tail, pairs
from benchmarks.measure import row

DATASETS = ("utd-mhad", "ucla")
TAIL = {"plugin": "swift", "dataset": "ucla-long-tail", "labels": 0.3}
PAIRS = {"plugin": "swift", "dataset": "utd-mhad-pairs", "epochs": 50}
UNRELATED = {"input.streams": ["joint", "bone", "joint-motion"], "encoder.partners": False}
PLAIN_UNIT = {"backbone.attention": False}
# The papers' claims are tested as the papers train, on small clips: evenly spaced frames, no
# mirroring, no consistency stage, and pretraining at a full rate.
AS_PAPERS = {
    "input.frames": 16,
    "input.focus": 0,
    "stages.train.method": {"name": "supervised", "mirror": 0},
}
CLAIM = {"plugin": "tohjm", "dataset": "utd-mhad", "labels": 0.2, "epochs": 12}
CLAIM_SET = AS_PAPERS | {"stages.pretrain": {"lr": 0.003}, "stages.train.repeats": 5}


def claim(settings=None, **changes):
    return {**CLAIM, **changes, "set": CLAIM_SET | (settings or {})}


def unit(plugin, settings=None):
    return {
        "plugin": plugin,
        "dataset": "utd-mhad",
        "epochs": 25,
        "set": AS_PAPERS | (settings or {}),
    }


def few_labels(plugin):
    return {
        f"{plugin} {name} 10%{' alone' * alone}": {
            "plugin": plugin,
            "dataset": name,
            "labels": 0.1,
            "supervised_only": alone,
        }
        for name in DATASETS
        for alone in (False, True)
    }


GROUPS = {
    "recipes": {
        f"{name} ucla": {"plugin": name, "dataset": "ucla"}
        for name in ("swift", "tohjm", "istgcn", "stgcnpp")
    },
    "swift": {f"swift {name}": {"plugin": "swift", "dataset": name} for name in DATASETS},
    **{
        f"few-labels-{name}": few_labels(name)
        for name in ("swift", "tohjm", "stgcn", "stgcnpp", "istgcn")
    },
    "long-tail": {"tail": TAIL, "tail alone": {**TAIL, "supervised_only": True}},
    "pairs": {"pairs": PAIRS, "pairs unrelated": {**PAIRS, "set": UNRELATED}},
    "claims": {
        "as the paper": claim(),
        **{f"loss {name}": claim(loss=name) for name in ("ohkm", "mse")},
        **{f"K {k}": claim({"loss.k": k}) for k in (3, 17)},
        "no pretraining": claim({"stages.pretrain": False}),
        **{f"scales {count}": claim({"encoder.scales": count}) for count in (1, 2)},
        **{
            f"SIFMs {len(widths)}": claim(
                {"encoder.widths": widths, "encoder.strides": [1, 2, 2, 1, 1][: len(widths)]}
            )
            for widths in ([32, 64], [32, 32, 64, 64, 64])
        },
        **{
            f"labels {share:.0%}": claim({"stages.train.repeats": round(1 / share)}, labels=share)
            for share in (0.05, 0.1, 0.4)
        },
        "IST-GCN": unit("istgcn"),
        "R": unit("istgcn", PLAIN_UNIT | {"backbone.temporal": "plain"}),
        "I": unit("istgcn", PLAIN_UNIT | {"backbone.spatial": "graph"}),
        "ST-GCN": unit(
            "istgcn", PLAIN_UNIT | {"backbone.temporal": "plain", "backbone.spatial": "graph"}
        ),
    },
}


def add_datasets():
    for module in (long_tail, pairs):
        stgraph.plugin.default_registry().add(module, module.__name__)


def train(arguments):
    return dict(stgraph.run(**arguments, resume=True, quiet=True))


def spread(shares):
    values = [100 * share for share in shares if share is not None]
    return (f"{mean(values):.1f}" if values else "") + (
        f" ± {stdev(values):.1f}" if values[1:] else ""
    )


def report(name, results, tail=False):
    rare = [mean(result["class_accuracy"][-long_tail.RARE :]) for result in results if tail]
    shares = (
        [result.get(key) for result in results] for key in ("top1", "top1_without_duplicates")
    )
    seconds = round(mean(result.get("seconds", 0) for result in results))
    row(name, *map(spread, shares), spread(rare), seconds or "")


@click.command(help=__doc__)
@click.argument("groups", nargs=-1, type=click.Choice(list(GROUPS)))
@click.option("--seeds", default=3)
@click.option("--preset", default="quick")
@click.option("--device", default="cpu")
@click.option("--jobs", default=1, help="Runs at a time. Several get one thread each.")
@click.option("--out", default="runs/accuracy", type=Path)
def main(groups, seeds, preset, device, jobs, out):
    add_datasets()
    cases = {name: case for group in groups or GROUPS for name, case in GROUPS[group].items()}
    folders = {
        name: [out / preset / f"{name} {seed}".replace(" ", "-") for seed in range(seeds)]
        for name in cases
    }
    runs = [
        {**case, "preset": preset, "device": device, "seed": seed, "out": folder}
        for name, case in cases.items()
        for seed, folder in enumerate(folders[name])
    ]
    threads = {"OMP_NUM_THREADS": "1"} if jobs > 1 else {}
    results = get_reusable_executor(jobs, env=threads, initializer=add_datasets).map(train, runs)
    row("Run", "Top-1, %", "Without copies of training clips", "Rare classes", "Seconds")
    for name in cases:
        found = list(islice(results, seeds))
        if " alone" in name:  # Its method, with no weight, says which test clips are copies.
            both = zip(folders[name], folders[name.partition(" alone")[0]], strict=True)
            for result, pair in zip(found, both, strict=True):
                result.update(stgraph.evaluate(pair, weights=[1, 0], device=device, quiet=True))
        report(name, found, tail=name in GROUPS["long-tail"])
        if name in GROUPS["swift"] and seeds > 1:
            report(
                f"{name}, ensemble", [stgraph.evaluate(folders[name], device=device, quiet=True)]
            )
    if GROUPS["recipes"].keys() <= cases.keys():
        mixes = zip(*(folders[name] for name in GROUPS["recipes"]), strict=True)
        report("recipes, ensemble", [stgraph.evaluate(m, device=device, quiet=True) for m in mixes])


if __name__ == "__main__":
    main()
