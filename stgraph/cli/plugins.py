import json

import click

from stgraph.cli import options


@click.command()
@options.as_json
@options.plugin_file
def plugins(as_json: bool) -> None:
    """List the installed plugins, their components and the settings of each."""
    from stgraph.api.listing import describe_plugins, list_plugins

    listing = list_plugins()
    click.echo(json.dumps(listing) if as_json else "\n".join(describe_plugins(listing)))
