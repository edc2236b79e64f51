"""Accuracy over seeds. Stop it at any time: the same command goes on where it was.

Needs `ucla` and `utd-mhad` in $STGRAPH_DATA.
"""

from pathlib import Path
from statistics import mean, stdev

import click

import stgraph
from benchmarks.measure import row

DATASETS = ("utd-mhad", "ucla")
PLAIN_UNIT = {"backbone.attention": False}
# The papers' claims are tested as the papers train, on small clips: no consistency stage.
CLAIM = {"plugin": "tohjm", "dataset": "utd-mhad", "labels": 0.2, "epochs": 12}
CLAIM_SET = {"input.frames": 16, "stages.train.method": "supervised", "stages.train.repeats": 5}


def claim(settings=None, **changes):
    return {**CLAIM, **changes, "set": CLAIM_SET | (settings or {})}


def unit(plugin, settings=None):
    return {
        "plugin": plugin,
        "dataset": "utd-mhad",
        "epochs": 25,
        "set": {"input.frames": 16, **(settings or {})},
    }


GROUPS = {
    "recipes": {
        f"{name} ucla": {"plugin": name, "dataset": "ucla"}
        for name in ("tohjm", "istgcn", "stgcnpp")
    },
    "swift": {f"swift {name}": {"plugin": "swift", "dataset": name} for name in DATASETS},
    "few-labels": {
        f"swift {name} 10%{' alone' * alone}": {
            "plugin": "swift",
            "dataset": name,
            "labels": 0.1,
            "supervised_only": alone,
        }
        for name in DATASETS
        for alone in (False, True)
    },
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


def spread(results, key):
    values = [100 * result[key] for result in results if result.get(key) is not None]
    return (
        ""
        if not values
        else f"{mean(values):.1f}" + (f" ± {stdev(values):.1f}" if values[1:] else "")
    )


@click.command(help=__doc__)
@click.argument("groups", nargs=-1, type=click.Choice(list(GROUPS)))
@click.option("--seeds", default=3)
@click.option("--out", default="runs/accuracy", type=Path)
def main(groups, seeds, out):
    row("Run", "Top-1, %", "Without copies of training clips", "Seconds")
    for group in groups or GROUPS:
        for name, arguments in GROUPS[group].items():
            folders = [out / f"{name} {seed}".replace(" ", "-") for seed in range(seeds)]
            results = [
                stgraph.run(
                    **arguments, preset="quick", seed=seed, out=folder, resume=True, quiet=True
                )
                for seed, folder in enumerate(folders)
            ]
            seconds = round(mean(result.seconds for result in results))
            row(name, spread(results, "top1"), spread(results, "top1_without_duplicates"), seconds)
            if group == "swift":
                together = [stgraph.evaluate(folders, quiet=True)]
                row(
                    f"{name}, ensemble",
                    spread(together, "top1"),
                    spread(together, "top1_without_duplicates"),
                    "",
                )


if __name__ == "__main__":
    main()
