"""`show`: a clip as an animated GIF."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stgraph.atomic import write_atomically
from stgraph.data.files import PathLike
from stgraph.data.reading import naming, read_one
from stgraph.data.settings import split_settings
from stgraph.errors import StgraphError
from stgraph.skeleton import Clip
from stgraph.viz.animation import Caption, animate


def show(
    file: PathLike | Clip,
    out: PathLike,
    *,
    scales: bool = False,
    run: PathLike | None = None,
    window: bool = False,
    layout: PathLike | None = None,
    fps: float | None = None,
    profile: str | None = None,
    classes: PathLike | Sequence[str] | None = None,
    set: Mapping[str, Any] | None = None,
) -> None:
    """Animate a clip's tracked people: at its three `scales`, and with a `run`'s labels."""
    if Path(out).suffix.lower() != ".gif":
        raise StgraphError(f"{out} must end in .gif.")
    data, rest = split_settings(set, layout=layout, fps=fps)
    options, predictor = data.read_options(), None
    if run is not None:
        from stgraph.api.loading import load_for_files
        from stgraph.inference.predictor import Predictor

        predictor = Predictor(load_for_files(run, data.layout, profile, classes, rest))
        options = predictor.read_options(options, tracked=True)
    clip = file if isinstance(file, Clip) else read_one(Path(file), options)
    if not clip.valid.any():
        raise StgraphError(f"{file}: nobody is in it")
    captions: list[Caption] = []
    for person in np.flatnonzero(clip.valid.any((1, 2))).tolist() if predictor else ():
        from stgraph.inference.segments import segments

        assert predictor is not None
        alone, rate = clip.select([person]), clip.fps or predictor.spec.serving.fps
        with naming(file):
            if window:
                found = [
                    (s.start * rate, s.end * rate, s.label, s.score)
                    for s in segments(predictor, alone)
                ]
            else:
                answer = predictor(alone)
                found = [(0, clip.frames, answer.label or "", answer.score or 0)]
        captions += [
            Caption(person, start, end, f"{label} {score:.0%}")
            for start, end, label, score in found
        ]
    write_atomically(Path(out), animate(clip, captions, scales=scales))
