"""`evaluate`: one run, or several as an ensemble, on a dataset's test clips."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray

from stgraph import terminal
from stgraph.api.datasets import choose_dataset, describe_left_out, open_in_form
from stgraph.api.loading import load_for_files, weights_file
from stgraph.api.result import Result
from stgraph.data import Dataset, Form
from stgraph.data.files import PathLike
from stgraph.data.sampler import Sampler
from stgraph.data.settings import DataSettings
from stgraph.data.splits import Indices, make_splits
from stgraph.data.store import Store
from stgraph.errors import StgraphError
from stgraph.memory import reuse_freed_memory
from stgraph.nn import Model
from stgraph.nn.frozen import freeze
from stgraph.plugin import Choice
from stgraph.plugin.settings import convert_settings, nested
from stgraph.training.devices import choose_device
from stgraph.training.evaluation import score_clips
from stgraph.training.folder import RunFolder, read_json
from stgraph.training.metrics import accuracy
from stgraph.training.settings import read_table


class _Scored(NamedTuple):
    dataset: Dataset
    store: Store
    clips: Indices
    scores: NDArray[np.float32]  # [clips, the dataset's classes and then the model's others]
    seen: NDArray[np.bool_]


def evaluate(
    runs: PathLike | Sequence[PathLike],
    dataset: PathLike | None = None,
    *,
    root: PathLike | None = None,
    protocol: str | None = None,
    layout: PathLike | None = None,
    fps: float | None = None,
    clips: int = 1,
    weights: Sequence[float] | None = None,
    profile: str | None = None,
    classes: PathLike | Sequence[str] | None = None,
    set: Mapping[str, Any] | None = None,
    device: str | None = None,
    skip_bad_files: bool = False,
    quiet: bool = False,
) -> Result:
    """Test the `weights`-ed mean of the runs' probabilities, over `clips` views of each clip.

    The data is the first run's own unless `dataset` is given.
    """
    paths = [runs] if isinstance(runs, str | os.PathLike) else list(runs)
    shares = np.array(weights or [1.0] * len(paths), np.float32)
    if len(shares) != len(paths) or not (shares >= 0).all() or not shares.any() or clips < 1:
        raise StgraphError(
            "Give at least one run and one view, and a positive weight for each run."
        )
    given = {"root": root, "protocol": protocol, "layout": layout, "fps": fps}
    changes = {k: str(v) if isinstance(v, Path) else v for k, v in given.items() if v is not None}
    rest = nested(set or {})
    changes |= rest.pop("data", {}) | ({"skip_bad_files": True} if skip_bad_files else {})
    folder = RunFolder(weights_file(paths[0]).parent)
    choice, settings = _data(folder, dataset, changes)
    choice |= rest.pop("dataset", {})
    models = [load_for_files(path, settings.layout, profile, classes, rest) for path in paths]
    reuse_freed_memory()
    with terminal.quiet(quiet):
        scored = [
            _score(m, choice, settings, clips, choose_device(device or "auto")) for m in models
        ]
        first = scored[0]
        for line in describe_left_out(first.store.contents.left_out):
            terminal.say(line)
        if dataset is None and read_json(folder.split)["data"] != first.store.contents.digest:
            terminal.say(f"The data is not the same as when {paths[0]} was trained")
    tested = [([found.store.names[i] for i in found.clips], found.scores.shape) for found in scored]
    if any(other != tested[0] for other in tested):
        raise StgraphError("These runs cannot be an ensemble: their test clips or classes differ.")
    labels = first.store.records["label"][first.clips]
    mean = np.sum([share * found.scores for share, found in zip(shares, scored, strict=True)], 0)
    return Result(
        accuracy(mean, labels, np.any([found.seen for found in scored], 0)),
        trained_on_unknown_clips=not all(model.provenance_known for model in models),
        runs={
            str(p): accuracy(s.scores, labels, s.seen)["top1"]
            for p, s in zip(paths, scored, strict=True)
        },
        views=clips,
        dataset=choice["name"],
        synthetic=first.dataset.synthetic,
        protocol=first.store.contents.protocol,
        left_out=msgspec.to_builtins(first.store.contents.left_out),
    )


def _data(
    folder: RunFolder, dataset: PathLike | None, changes: dict[str, Any]
) -> tuple[Choice, DataSettings]:
    if dataset is not None:
        name, root = choose_dataset(str(dataset))
        choice, table = {"name": name}, {"root": root}
    elif folder.config.exists() and folder.split.exists():
        config = read_table(folder.config)
        choice, table = config["dataset"], config["data"]
    else:
        raise StgraphError("These weights are not in a run's folder: name the data with --dataset.")
    return choice, convert_settings(table | changes, DataSettings, "data")


def _score(
    model: Model, choice: Choice, settings: DataSettings, views: int, device: torch.device
) -> _Scored:
    def form(_: Form) -> Form:
        return model.spec.form

    dataset, store = open_in_form(choice, settings, model.spec.input, form)
    clips = make_splits(store, settings).test
    if not len(clips):
        raise StgraphError("The dataset has no test clips. See `stgraph inspect`.")
    sampler = Sampler(store.clips, model.spec.input, device)
    scores = score_clips(freeze(model).to(device), sampler, clips, views).numpy()
    seen = np.isin(store.records["digest"][clips], model.trained_on.numpy())
    return _Scored(dataset, store, clips, _by_dataset_class(scores, model, store, clips), seen)


def _by_dataset_class(
    scores: NDArray[np.float32], model: Model, store: Store, clips: Indices
) -> NDArray[np.float32]:
    """Match classes by name or, for a checkpoint whose classes are only numbered, by position."""
    names, known = store.contents.classes, list(model.classes)
    numbered = model.spec.padded and known == list(map(str, range(len(known))))
    if names == known or (numbered and len(names) == len(known)):
        return scores
    tested = [names[label] for label in np.unique(store.records["label"][clips])]
    if strange := [name for name in tested if name not in known]:
        raise StgraphError(
            f"The model does not know {len(strange)} of the test clips' classes, such as "
            f"{strange[0]!r}. Name a checkpoint's classes with --classes, or fine-tune with --init."
        )
    columns = [known.index(name) if name in known else -1 for name in names]
    columns += [index for index, name in enumerate(known) if name not in names]
    return np.pad(scores, ((0, 0), (0, 1)))[:, columns]
