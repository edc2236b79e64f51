from typing import Any

import click

import stgraph
from stgraph.cli import options


@click.command()
@click.argument("run")
@click.option("--out", metavar="FILE.onnx", required=True)
@options.layout
@options.fps
@options.profile
@options.classes
@options.settings
@options.plugin_file
def export(**arguments: Any) -> None:
    """Write a model as ONNX, with its preprocessing inside."""
    stgraph.export(**arguments)
    click.echo(f"Wrote {arguments['out']}", err=True)
