import json
import sys
from collections.abc import Iterator
from typing import Any

import click

from stgraph.cli import options


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A bare `--window` must not take the file after it for its seconds."""
        after = [*args[1:], ""]
        bare = [
            a == "--window" and not b.lstrip("-").replace(".", "", 1).isdigit()
            for a, b in zip(args, after, strict=False)
        ]
        return super().parse_args(
            ctx, ["--window=usual" if b else a for a, b in zip(args, bare, strict=True)]
        )


def _window(_: click.Context, __: click.Parameter, text: str | None) -> float | bool:
    return text is not None if text in (None, "usual") else click.FLOAT(text)


@click.command(cls=_Command)
@click.argument("run")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--per-person", is_flag=True, help="Label each tracked person.")
@click.option("--per-frame", is_flag=True, help="Add each frame's label to the JSON.")
@click.option(
    "--window",
    metavar="[SECONDS]",
    callback=_window,
    help="Cut long recordings into labelled segments. Default: the training clips' duration.",
)
@options.layout
@options.fps
@options.profile
@options.classes
@options.settings
@options.device
@options.plugin_file
@options.as_json
def predict(
    run: str, files: tuple[str, ...], as_json: bool, per_person: bool, per_frame: bool, **rest: Any
) -> None:
    """Label clips. With - for FILE, label a stream of JSON lines from standard input."""
    from stgraph.api import prediction, streaming

    if live := files == ("-",):
        records = streaming.predict_stream(run, sys.stdin.buffer, **rest)
    else:
        records = prediction.predict(run, files, per_person=per_person, per_frame=per_frame, **rest)
    failed = False
    for record in records:
        if "error" in record:
            failed = True
            where = f"frame {record['frame']}" if live else record["file"]
            click.echo(f"Error: {where}: {record['error']}", err=True)
        if as_json or live or per_frame:
            click.echo(json.dumps(record))
        elif "error" not in record:
            click.echo("\n".join(_rows(record)))
    sys.exit(int(failed))


def _rows(record: dict[str, Any]) -> Iterator[str]:
    def row(found: dict[str, Any], what: str) -> str:
        return f"{found['score']:6.1%}  {found['label']:<24}  {what}"

    if "note" in record:
        yield f"{'-':>6}  {'(' + record['note'] + ')':<24}  {record['file']}"
    elif "segments" not in record:
        yield row(record, record["file"])
    else:
        assumed = " (assumed: give --fps)" * record["fps_assumed"]
        count = len(record["segments"])
        yield f"{record['file']}: {count} segments, at {record['fps']:g} fps{assumed}"
    for person in record.get("persons", ()):
        yield row(person, f"  person {person['person']}")
    for segment in record.get("segments", ()):
        who = f"  person {segment['person']}" if "person" in segment else ""
        yield row(segment, f"{segment['start']:8.2f} to {segment['end']:8.2f} s{who}")
