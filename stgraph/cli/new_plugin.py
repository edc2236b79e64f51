from pathlib import Path

import click


@click.command("new-plugin")
@click.argument("name")
@click.option("--out", metavar="DIR", type=Path, help="The package's folder. Default: ./NAME.")
def new_plugin(name: str, out: Path | None) -> None:
    """Write an installable plugin with a recipe, a backbone and tests."""
    from stgraph.testing.scaffold import write_plugin

    folder = write_plugin(name, out or Path(name))
    click.echo(f"Wrote {folder}. Next:\n  pip install -e {folder}\n  pytest {folder}")
    click.echo(f"  stgraph run --plugin {name} --dataset demo")
