import json
from typing import Any

import click

from stgraph.cli import options


@click.command()
@click.argument("target", metavar="PATH|NAME")
@options.root
@options.protocol
@options.layout
@options.fps
@options.settings
@options.download
@options.plugin_file
@options.as_json
def inspect(as_json: bool, **arguments: Any) -> None:
    """Tell what a file or a dataset holds."""
    from stgraph.api import inspection

    found = inspection.inspect(**arguments)
    for line in [json.dumps(found)] if as_json else inspection.describe_inspection(found):
        click.echo(line)
    if bad := [f"{e['name']}: {e['reason']}" for e in found["left_out"] if e["unreadable"]]:
        raise click.ClickException("\n".join(bad))
