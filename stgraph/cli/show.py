from typing import Any

import click

import stgraph
from stgraph.cli import options


@click.command()
@click.argument("file")
@click.option("--out", metavar="FILE.gif", required=True)
@click.option("--scales", is_flag=True, help="Draw joints, bones and parts side by side.")
@click.option("--run", metavar="RUN", help="Write this run's prediction over each person.")
@click.option("--window", is_flag=True, help="Predict moment by moment, not for the whole clip.")
@options.layout
@options.fps
@options.profile
@options.classes
@options.settings
@options.plugin_file
def show(**arguments: Any) -> None:
    """Animate a clip, with its tracked people."""
    stgraph.show(**arguments)
    click.echo(f"Wrote {arguments['out']}", err=True)
