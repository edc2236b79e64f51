"""The hooks that a plugin may implement: one for each kind of component.

Each is handed `register(name, factory)`. A factory takes its kind's context positionally, and its
keyword-only parameters are its settings.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import pluggy

if TYPE_CHECKING:
    from stgraph.data import Augmentation, Dataset, Profile, Reader
    from stgraph.nn import Backbone, Classifier, Decoder, Encoder, Importer, Loss
    from stgraph.skeleton import Layout
    from stgraph.training import Recipe, Stage

hookspec = pluggy.HookspecMarker("stgraph")
hookimpl = pluggy.HookimplMarker("stgraph")

Built = TypeVar("Built")
Register: TypeAlias = Callable[[str, Callable[..., Built]], None]


@hookspec
def register_backbones(register: Register[Backbone]) -> None:
    """One scale's spatial-temporal block, built from a `BlockSpec`."""


@hookspec
def register_encoders(register: Register[Encoder]) -> None:
    """Graph to features, built from an `EncoderSpec`."""


@hookspec
def register_decoders(register: Register[Decoder]) -> None:
    """A self-supervised head, built from a `HeadSpec`."""


@hookspec
def register_losses(register: Register[Loss]) -> None:
    """A decoder's errors to one number, built from settings alone."""


@hookspec
def register_classifiers(register: Register[Classifier]) -> None:
    """Pooled features to logits, built from a `HeadSpec`."""


@hookspec
def register_stages(register: Register[Stage]) -> None:
    """A way of training, built from a `StageSpec`."""


@hookspec
def register_augmentations(register: Register[Augmentation]) -> None:
    """A random change to a batch of poses, built from a `Layout`."""


@hookspec
def register_datasets(register: Register[Dataset]) -> None:
    """A collection of clips, built from a `DatasetRequest`."""


@hookspec
def register_readers(register: Register[Reader]) -> None:
    """A file format, built from nothing."""


@hookspec
def register_layouts(register: Register[Layout]) -> None:
    """A skeleton, built from nothing."""


@hookspec
def register_importers(register: Register[Importer]) -> None:
    """Another toolbox's checkpoint format, built from settings alone."""


@hookspec
def register_profiles(register: Register[Profile]) -> None:
    """Another toolbox's preprocessing, built from settings alone."""


@hookspec
def register_recipes(register: Register[Recipe]) -> None:
    """A choice of components, stages and settings, built from a `RecipeRequest`."""


# Each kind, and the plural that names its hook.
KINDS = {
    "recipe": "recipes",
    "encoder": "encoders",
    "backbone": "backbones",
    "decoder": "decoders",
    "loss": "losses",
    "classifier": "classifiers",
    "stage": "stages",
    "augmentation": "augmentations",
    "dataset": "datasets",
    "reader": "readers",
    "layout": "layouts",
    "importer": "importers",
    "profile": "profiles",
}
