"""Opening a run, a weights file or another toolbox's checkpoint."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from stgraph.data import Form, InputSpec, Profile
from stgraph.data.files import File, PathLike
from stgraph.data.reading import naming
from stgraph.errors import StgraphError, unknown
from stgraph.nn import Model, ModelSpec
from stgraph.nn.foreign import import_checkpoint
from stgraph.nn.model import Serving
from stgraph.nn.weights import WEIGHTS_FILE, load_model, restore_model
from stgraph.plugin import Choice, default_registry
from stgraph.plugin.settings import convert_settings, nested
from stgraph.skeleton import LayoutLike, get_layout
from stgraph.skeleton.clip import usual_up


def load(
    path: PathLike,
    layout: LayoutLike | None = None,
    *,
    profile: str | Choice | None = None,
    classes: PathLike | Sequence[str] | None = None,
    **importer: Any,
) -> Model:
    """A run, its weights file or another toolbox's checkpoint, in evaluation mode.

    The other arguments say what a checkpoint's keys cannot: its `layout`, the `profile` by which
    its input was prepared, its `classes` (names, or a file of them) and the importer's settings.
    """
    file = weights_file(path)
    if not _is_ours(file):
        return _import(file, layout, profile, classes, importer)
    if profile or classes or importer:
        raise StgraphError(f"{path} records its preprocessing and classes, and takes no others.")
    model = load_model(file)
    check_layout(model, layout, path)
    return model


def check_layout(model: Model, layout: LayoutLike | None, path: PathLike) -> None:
    if layout is not None and get_layout(layout).joints != model.spec.form.layout.joints:
        raise StgraphError(f"{path} was trained on layout {model.spec.form.layout}, not {layout}.")


def load_for_files(
    path: PathLike,
    layout: LayoutLike | None = None,
    profile: str | None = None,
    classes: PathLike | Sequence[str] | None = None,
    set: Mapping[str, Any] | None = None,
    needs_profile: bool = True,
) -> Model:
    """A model that knows how to prepare clips. `layout` is the files', and perhaps its own."""
    settings = nested(set or {})
    if strange := settings.keys() - {"profile", "importer"}:
        raise unknown("group of settings", min(strange), ["profile", "importer"])
    if _is_ours(weights_file(path)):
        return load(path)
    if profile is None and needs_profile:
        names = ", ".join(found.name for found in default_registry().components("profile"))
        raise StgraphError(
            f"{path} does not record how its input was prepared. Say so with --profile: {names}."
        )
    choice = None if profile is None else {**settings.get("profile", {}), "name": profile}
    return load_beside(
        path, layout, profile=choice, classes=classes, **settings.get("importer", {})
    )


def load_beside(path: PathLike, layout: LayoutLike | None, **arguments: Any) -> Model:
    """As `load`, where `layout` describes some clips and holds for the weights only if it can."""
    try:
        return load(path, layout, **arguments)
    except StgraphError:
        if layout is None:
            raise
        return load(path, None, **arguments)


def weights_file(path: PathLike) -> Path:
    file = Path(path) / WEIGHTS_FILE if Path(path).is_dir() else Path(path)
    if not file.is_file():
        hint = " The run has not finished: add --resume to its command." * Path(path).is_dir()
        raise StgraphError(f"{file}: no such file.{hint * (file.parent / 'config.toml').exists()}")
    return file


def input_for(profile: Choice) -> InputSpec:
    """The preprocessing that a profile stands for."""
    profile = default_registry().resolve("profile", profile, "profile")
    built: Profile = default_registry().build("profile", profile)
    return convert_settings({**built.sampling, "profile": profile}, InputSpec, "profile")


def _is_ours(file: Path) -> bool:
    """A safetensors file opens with the length of its JSON header."""
    with naming(file), file.open("rb") as stream:
        return file.suffix == ".safetensors" or stream.read(10)[8:] == b'{"'


def _import(
    file: Path,
    layout: LayoutLike | None,
    profile: str | Choice | None,
    classes: PathLike | Sequence[str] | None,
    settings: Mapping[str, Any],
) -> Model:
    registry = default_registry()
    found = import_checkpoint(file, None if layout is None else get_layout(layout), settings)
    spec, dimensions = InputSpec(), min(found.in_channels, 3)
    if profile is not None:
        spec = input_for({"name": profile} if isinstance(profile, str) else profile)
        dimensions = registry.build("profile", spec.profile).dimensions
    if found.in_channels - dimensions not in (0, 1):
        raise StgraphError(f"{file} takes {found.in_channels} channels, not {dimensions}D input.")
    if isinstance(classes, str | os.PathLike):
        with naming(classes):
            classes = File(Path(classes)).read_lines()
    if classes is not None and len(classes) != found.num_classes:
        raise StgraphError(f"{file} has {found.num_classes} classes, but {len(classes)} are named.")
    slots = ("encoder", "backbone", "classifier")
    model_spec = ModelSpec(
        form=Form(found.layout, dimensions, found.in_channels > dimensions),
        classes=tuple(classes or map(str, range(found.num_classes))),
        input=spec,
        padded=True,
        serving=Serving(up=usual_up(found.layout, dimensions)),
        **{slot: registry.resolve(slot, getattr(found, slot)) for slot in slots},
    )
    model = restore_model(model_spec, found.state, file)
    model.provenance_known, model.either_third = False, profile is None
    return model
