"""Options that several commands share."""

import tomllib
from pathlib import Path
from typing import Any

import click


def _parse_settings(
    _: click.Context, __: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any]:
    settings = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals or not key:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE")
        settings[key.strip()] = _parse_value(text.strip())
    return settings


def _parse_value(text: str) -> Any:
    """A TOML value. Words need no quotes, also in a list, since shells take them away."""
    try:
        return tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")[
            "value"
        ]
    except tomllib.TOMLDecodeError:
        if text.startswith("[") and text.endswith("]"):
            return [_parse_value(item.strip()) for item in text[1:-1].split(",")]
        return text


def _load_files(_: click.Context, __: click.Parameter, files: tuple[Path, ...]) -> None:
    for file in files:
        from stgraph.plugin import default_registry

        default_registry().add_file(file)


settings = click.option(
    "--set",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_parse_settings,
    help="Change one setting, named as in config.toml. May be repeated.",
)
plugin_file = click.option(
    "--plugin-file",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    callback=_load_files,
    expose_value=False,
    help="Load a plugin that is one Python file. May be repeated.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
root = click.option("--root", metavar="DIR", help="Where a named dataset is.")
protocol = click.option("--protocol", metavar="NAME", help="Which of a dataset's splits to use.")
layout = click.option("--layout", metavar="NAME|FILE", help="The joints, if the files do not say.")
fps = click.option("--fps", type=float, help="The frame rate, for files that record none.")
device = click.option("--device", metavar="D", help="auto, cpu, cuda or cuda:N.")
download = click.option(
    "--download", is_flag=True, help="Fetch a missing dataset, if it is public."
)
skip_bad_files = click.option(
    "--skip-bad-files", is_flag=True, help="Go on without the files that cannot be read."
)
profile = click.option("--profile", metavar="NAME", help="Another toolbox's preprocessing.")
classes = click.option("--classes", metavar="FILE", help="A checkpoint's class names, one a line.")
