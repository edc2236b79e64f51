"""`predict_stream`: labels for JSON lines as they arrive."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from stgraph.api.loading import load_for_files
from stgraph.api.prediction import Record, by_person
from stgraph.data.files import PathLike
from stgraph.data.reading import cause_of
from stgraph.data.settings import split_settings
from stgraph.inference.live import Live


class _Frame(msgspec.Struct):
    keypoints: list[Any]
    confidence: list[Any] | None = None
    ids: list[int] | None = None


def predict_stream(
    run: PathLike,
    lines: Iterable[str | bytes],
    *,
    window: float | bool = False,
    layout: PathLike | None = None,
    fps: float | None = None,
    profile: str | None = None,
    classes: PathLike | Sequence[str] | None = None,
    set: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> Iterator[Record]:
    """A record for each JSON line of `keypoints`, `confidence` and `ids`, as it arrives."""
    data, rest = split_settings(set, layout=layout, fps=fps)
    model = load_for_files(run, data.layout, profile, classes, rest)
    seconds = None if isinstance(window, bool) else window
    live = Live(model, fps=data.fps, window=seconds, layout=data.layout, up=data.up, device=device)
    for number, line in enumerate(filter(lambda line: line.strip(), lines)):
        try:
            content = msgspec.convert(json.loads(line), _Frame | list[Any])
            frame = _Frame(content) if isinstance(content, list) else content
            answers = live.update(frame.keypoints, frame.confidence, frame.ids)
            yield {"frame": number, "persons": by_person(answers)}
        except (ValueError, TypeError, RecursionError) as error:
            live.update([])  # Time passes all the same.
            yield {"frame": number, "error": cause_of(error)}
