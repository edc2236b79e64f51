from typing import Any

import click

import stgraph
from stgraph.cli import options


@click.command()
@click.option("--plugin", metavar="NAME|FILE.py", help="The recipe to train.")
@click.option("--dataset", metavar="NAME|PATH", help="The clips to train and test on.")
@options.root
@options.protocol
@options.layout
@options.fps
@click.option(
    "--preset",
    type=click.Choice(["quick", "standard", "paper"]),
    help="Default: standard on a GPU, quick without one.",
)
@click.option("--epochs", type=click.IntRange(1), help="The length of every stage.")
@click.option("--labels", type=float, metavar="FRACTION", help="Keep this share of the labels.")
@click.option("--supervised-only", is_flag=True, help="Train on the labelled clips alone.")
@click.option("--encoder", metavar="NAME", help="Swap the recipe's encoder.")
@click.option("--backbone", metavar="NAME", help="Swap its backbone.")
@click.option("--decoder", metavar="NAME", help="Swap its decoder.")
@click.option("--loss", metavar="NAME", help="Swap its decoder's loss.")
@click.option("--config", metavar="FILE", help="Settings in TOML, such as a run's config.toml.")
@options.settings
@options.device
@click.option("--devices", type=click.IntRange(1), help="How many devices to train on.")
@click.option("--seed", type=int, help="Default: 0.")
@click.option("--out", metavar="DIR", help="The run's folder. Default: a new one in runs/.")
@click.option("--resume", is_flag=True, help="Continue the run in that folder, if there is one.")
@click.option("--init", metavar="RUN", help="Fine-tune from a run or a checkpoint.")
@click.option("--folds", type=click.IntRange(2), help="Cross-validate: one run for each fold.")
@options.profile
@options.skip_bad_files
@options.download
@options.plugin_file
def run(folds: int | None, **arguments: Any) -> None:
    """Train a model and test it."""
    if folds is None:
        stgraph.run(**arguments)
    else:
        stgraph.cross_validate(folds, **arguments)
