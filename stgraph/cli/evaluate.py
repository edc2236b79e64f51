import json
from typing import Any

import click

import stgraph
from stgraph.cli import options


@click.command("eval")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@click.option("--dataset", metavar="NAME|PATH", help="Default: the first run's own.")
@options.root
@options.protocol
@options.layout
@options.fps
@click.option(
    "--clips", type=click.IntRange(1), default=1, help="Sampled clips for each test clip."
)
@click.option("--weight", "weights", type=float, multiple=True, help="One for each run, in order.")
@options.profile
@options.classes
@options.settings
@options.device
@options.skip_bad_files
@options.plugin_file
@options.as_json
def evaluate(as_json: bool, **arguments: Any) -> None:
    """Test a run, or several as an ensemble."""
    result = stgraph.evaluate(**arguments)
    click.echo(json.dumps(result) if as_json else "\n".join(result.describe()))
