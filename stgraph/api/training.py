"""`run`: from settings to a trained model in its folder."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from lightning_fabric import Fabric

from stgraph import terminal
from stgraph.api.datasets import open_in_form
from stgraph.api.initial import inherited_settings, initial_form, load_initial, transfer
from stgraph.api.outcome import conclude
from stgraph.api.request import settings_layers
from stgraph.api.result import Result
from stgraph.api.selection import Selection
from stgraph.data.files import PathLike
from stgraph.data.sampler import Sampler
from stgraph.memory import reuse_freed_memory
from stgraph.nn import Model
from stgraph.nn.build import build_model
from stgraph.plugin.settings import Table
from stgraph.terminal import say
from stgraph.training import DataFacts
from stgraph.training.devices import launch
from stgraph.training.feed import Feed, build_augmentations
from stgraph.training.folder import RunFolder, read_json
from stgraph.training.loop import Trainer
from stgraph.training.resolve import resolve
from stgraph.training.seeding import seed_layers
from stgraph.training.settings import Config


def run(
    plugin: PathLike | None = None,
    dataset: PathLike | None = None,
    *,
    root: PathLike | None = None,
    protocol: str | None = None,
    layout: PathLike | None = None,
    fps: float | None = None,
    preset: str | None = None,
    epochs: int | None = None,
    labels: float | None = None,
    supervised_only: bool = False,
    encoder: str | None = None,
    backbone: str | None = None,
    decoder: str | None = None,
    loss: str | None = None,
    config: PathLike | None = None,
    set: Mapping[str, Any] | None = None,
    device: str | None = None,
    devices: int | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    init: PathLike | None = None,
    profile: str | None = None,
    skip_bad_files: bool = False,
    download: bool = False,
    quiet: bool = False,
) -> Result:
    """Train and test a model, as `stgraph run` does. `set` maps dotted settings to values."""
    started = time.monotonic()
    if resume and out and not (plugin or config) and RunFolder(Path(out)).config.exists():
        config = RunFolder(Path(out)).config
    given = {
        "plugin": plugin,
        "dataset.name": dataset,
        "data.root": root,
        "data.protocol": protocol,
        "data.layout": layout,
        "data.fps": fps,
        "data.skip_bad_files": skip_bad_files or None,
        "preset": preset,
        "labels": labels,
        "supervised_only": supervised_only or None,
        "encoder.name": encoder,
        "backbone.name": backbone,
        "decoder.name": decoder,
        "loss.name": loss,
        "runtime.device": device,
        "runtime.devices": devices,
        "seed": seed,
        "init": init,
        "input.profile.name": profile,
        **(set or {}),
    }
    layers = settings_layers(None if config is None else Path(config), given)
    draft = resolve(layers, DataFacts(), epochs)
    initial = load_initial(draft)
    layers.insert(0, inherited_settings(draft, initial))
    draft = resolve(layers, DataFacts(), epochs)
    folder = (
        RunFolder(Path(out))
        if out
        else RunFolder.default(f"{draft.plugin}-{draft.data_name}", resume)
    )
    fabric = launch(draft.runtime)
    folder = fabric.broadcast(folder)
    with terminal.quiet(quiet or not fabric.is_global_zero), torch.random.fork_rng(devices=[]):
        if fabric.is_global_zero:
            folder.check_usable(resume)
        say(f"Plugin {draft.plugin}, preset {draft.preset}, on {_where(fabric)}")
        selection, settings = _select(layers, draft, epochs, initial, download)
        return _train(settings, selection, initial, folder, fabric, resume, started)


def _select(
    layers: Sequence[Table],
    draft: Config,
    epochs: int | None,
    initial: Model | None,
    download: bool,
) -> tuple[Selection, Config]:
    """Read the data, then ask the recipe again, now that the data is known."""
    form = partial(initial_form, initial)
    dataset, store = open_in_form(draft.dataset, draft.data, draft.input, form, download)
    selection = Selection.make(dataset, store, draft)
    config = resolve(layers, selection.facts, epochs)
    stored = {"persons": draft.input.persons, "profile": draft.input.profile}
    replace = msgspec.structs.replace
    return selection, replace(config, data=draft.data, input=replace(config.input, **stored))


def _train(
    config: Config,
    selection: Selection,
    initial: Model | None,
    folder: RunFolder,
    fabric: Fabric,
    resume: bool,
    started: float,
) -> Result:
    for line in selection.describe(config):
        say(line)
    reuse_freed_memory()
    store = selection.store
    model = _new_model(config, selection, initial).to(fabric.device)
    sampler = Sampler(store.clips, config.input, fabric.device)
    sampler.keep_on_device()
    augmentations = build_augmentations(config.augment, store.clips.form.layout)
    feed = Feed(sampler, selection.clips, selection.labels, augmentations, config.crop, config.warp)
    trainer = Trainer(config, model, feed, fabric, started)
    trainer.rehearse()
    with ExitStack() as stack:
        if fabric.is_global_zero:
            stack.enter_context(folder.locked())
            folder.begin(config, selection.record(), resume)
        if fabric.broadcast(folder.result.exists()):
            say(f"{folder.path} is already finished.")
        else:
            parameters = sum(parameter.numel() for parameter in model.parameters())
            say(f"Model: {parameters:,} parameters. Writing to {folder.path}")
            trainer.fit(folder)
            conclude(trainer, selection, folder)
        fabric.barrier()
    result = Result(read_json(folder.result), out=str(folder.path))
    for line in result.describe():
        say(line)
    return result


def _new_model(config: Config, selection: Selection, initial: Model | None) -> Model:
    store = selection.store
    seed_layers(torch.device("cpu"), config.seed, "model")
    model = build_model(config.model_spec(store.clips.form, tuple(store.contents.classes)))
    model.trained_on = torch.from_numpy(np.unique(store.records["digest"][selection.clips]))
    if initial is not None:
        transfer(initial, model)
    return model


def _where(fabric: Fabric) -> str:
    device = fabric.device
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    return name if fabric.world_size == 1 else f"{name}, in {fabric.world_size} processes"
