"""`predict`: labels for the clips in files."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from stgraph.api.loading import load_for_files
from stgraph.data.files import File, PathLike
from stgraph.data.ingest import NOBODY
from stgraph.data.long_clip import LongClip
from stgraph.data.prepare import Prepared
from stgraph.data.reading import Recording, cause_of, group_recordings, recordings_below
from stgraph.data.settings import split_settings
from stgraph.errors import StgraphError
from stgraph.inference.predictor import Answer, Predictor
from stgraph.inference.segments import segments, window_frames
from stgraph.skeleton import Clip

Record = dict[str, Any]
_CLIPS_AT_ONCE = 128
_MOST_FRAMES_WHOLE = 2000
_MOST_PERSONS_WHOLE = 32


def predict(
    run: PathLike,
    files: PathLike | Sequence[PathLike],
    *,
    per_person: bool = False,
    per_frame: bool = False,
    window: float | bool = False,
    layout: PathLike | None = None,
    fps: float | None = None,
    profile: str | None = None,
    classes: PathLike | Sequence[str] | None = None,
    set: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> Iterator[Record]:
    """A record for each clip in `files`, as `stgraph predict --json` prints it.

    `window` is True for the training clips' duration, or seconds. A file that cannot be read gets
    a record with an `error`.
    """
    data, rest = split_settings(set, layout=layout, fps=fps)
    predictor = Predictor(load_for_files(run, data.layout, profile, classes, rest), device)
    seconds = None if isinstance(window, bool) else window
    if seconds is not None and not seconds > 0:
        raise StgraphError(f"A window must be longer than 0 seconds, not {seconds}.")
    options = predictor.read_options(data.read_options(), tracked=per_person or bool(window))

    def describe(name: str, clip: Clip | LongClip) -> tuple[Record, Prepared | None]:
        record: Record = {"file": name}
        if window:
            record |= _windowed(predictor, clip, seconds, per_person)
            whole, left_out = _overview(clip)
        else:
            whole, left_out = clip.cut(0, clip.frames), 0
            if per_person:
                record["persons"] = by_person(predictor.per_person(whole))
        if per_frame:
            logits, weights = predictor.per_frame(clip.cut(0, clip.frames))
            record["frames"] = [
                [
                    predictor.spec.classes[i] if there else None
                    for i, there in zip(*row, strict=True)
                ]
                for row in zip(logits.argmax(-1), weights > 0, strict=True)
            ]
        prepared = predictor.prepare(whole)
        if prepared is not None and left_out + prepared.persons_left_out:
            record["persons_left_out"] = left_out + prepared.persons_left_out
        return record, prepared

    def read(paths: Sequence[PathLike]) -> Iterator[tuple[Record, Prepared | None]]:
        for found in _recordings(paths):
            if isinstance(found, dict):
                yield found, None
                continue
            try:
                for name, clip, _ in (found.read_long if window else found.read_all)(options):
                    yield describe(name, clip)
            except Exception as error:
                yield {"file": found.name, "error": cause_of(error)}, None

    return _answered(predictor, read([files] if isinstance(files, str | os.PathLike) else files))


def _recordings(paths: Sequence[PathLike]) -> Iterator[Recording | Record]:
    """The clips that the paths name, and an error record for each path that names none."""
    # A shell's `frames/*.json` names one clip's frames one by one.
    files = [File(Path(path)) for path in dict.fromkeys(paths) if Path(path).is_file()]
    joined = {
        f.path: one for one in group_recordings(files) if len(one.files) > 1 for f in one.files
    }
    for path in paths:
        try:
            if (frames := joined.get(Path(path))) is None:
                found = recordings_below(Path(path))
                yield from (
                    [replace(found[0], name=str(path))]
                    if Path(path).is_file() and len(found) == 1
                    else found
                )
            elif frames.first.path == Path(path):
                yield frames
        except (StgraphError, OSError) as error:
            yield {"file": str(path), "error": cause_of(error).removeprefix(f"{path}: ")}


def _answered(
    predictor: Predictor, clips: Iterator[tuple[Record, Prepared | None]]
) -> Iterator[Record]:
    while batch := list(islice(clips, _CLIPS_AT_ONCE)):
        answers = predictor.answers([prepared for _, prepared in batch])
        for (record, prepared), answer in zip(batch, answers, strict=True):
            empty = prepared is None and "error" not in record and not record.get("segments")
            note = {"note": NOBODY} if empty else {}
            yield {"file": record["file"], **msgspec.to_builtins(answer), **record, **note}


def _overview(clip: Clip | LongClip) -> tuple[Clip, int]:
    """Few enough frames and people to label a recording whole, and how many people that omits."""
    seen = int(np.count_nonzero(clip.sightings))
    kept = np.argsort(-clip.sightings, kind="stable")[: min(seen, _MOST_PERSONS_WHOLE)]
    part = clip if len(kept) == clip.persons else clip.select(sorted(kept.tolist()))
    return part.cut(0, clip.frames, clip.frames // _MOST_FRAMES_WHOLE + 1), seen - len(kept)


def _windowed(
    predictor: Predictor, clip: Clip | LongClip, seconds: float | None, per_person: bool
) -> Record:
    fps = clip.fps or predictor.spec.serving.fps
    found: list[Record] = []
    for person in range(clip.persons) if per_person else [None]:
        who = {} if person is None else {"person": clip.track_id(person)}
        part = clip if person is None else clip.select([person])
        found += [who | msgspec.to_builtins(one) for one in segments(predictor, part, seconds)]
    return {
        "fps": fps,
        "fps_assumed": clip.fps is None,
        "window": window_frames(predictor.spec.serving, seconds, fps) / fps,
        "segments": sorted(found, key=lambda segment: segment["start"]),
    }


def by_person(answers: Mapping[int, Answer]) -> list[Record]:
    return [{"person": person, **msgspec.to_builtins(answer)} for person, answer in answers.items()]
