"""The `stgraph` command. A subcommand imports torch only when it runs."""

import warnings
from typing import Any

import click

import stgraph
from stgraph.cli.evaluate import evaluate
from stgraph.cli.export import export
from stgraph.cli.inspect import inspect
from stgraph.cli.new_plugin import new_plugin
from stgraph.cli.plugins import plugins
from stgraph.cli.predict import predict
from stgraph.cli.run import run
from stgraph.cli.show import show
from stgraph.errors import StgraphError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except StgraphError as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_Commands,
    commands=[run, evaluate, predict, export, inspect, show, plugins, new_plugin],
    context_settings={"max_content_width": 100},
)
@click.version_option(stgraph.__version__)
def main() -> None:
    """Action recognition from skeleton sequences."""
    # PyG causes this as it is imported, and users can do nothing about it.
    warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")
