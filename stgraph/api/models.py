"""Making models and losses by name."""

from collections.abc import Mapping
from typing import Any

from stgraph.data import Form
from stgraph.errors import StgraphError
from stgraph.nn import Loss, Model
from stgraph.nn.build import build_model
from stgraph.plugin import default_registry
from stgraph.plugin.settings import nested
from stgraph.skeleton import LayoutLike, get_layout
from stgraph.training import DataFacts
from stgraph.training.resolve import resolve


def create_model(
    name: str,
    layout: LayoutLike,
    num_classes: int,
    in_channels: int = 3,
    *,
    confidence: bool | None = None,
    preset: str = "paper",
    set: Mapping[str, Any] | None = None,
    **slots: str,
) -> Model:
    """The untrained network of a recipe: at full size, unless another `preset` is named.

    `confidence` says whether the last of `in_channels` is one. Left open, the encoder goes by each
    batch, and a decoder takes three channels for 3D. `slots` swap components, as in
    `backbone="istgcn"`, and `set` maps dotted settings to values.
    """
    stated, confidence = confidence, in_channels == 4 if confidence is None else confidence
    form = Form(get_layout(layout), in_channels - confidence, confidence)
    if form.dimensions not in (2, 3) or num_classes < 1:
        raise StgraphError(
            "A model takes 2 or 3 coordinates, perhaps with a confidence, and at least one class; "
            f"not in_channels={in_channels} and num_classes={num_classes}."
        )
    facts = DataFacts(
        classes=num_classes, joints=form.layout.num_joints, dimensions=form.dimensions
    )
    names = {f"{slot}.name": component for slot, component in slots.items()}
    config = resolve([nested({"plugin": name, "preset": preset, **names, **(set or {})})], facts)
    model = build_model(config.model_spec(form, tuple(map(str, range(num_classes)))))
    model.either_third = stated is None
    return model


def create_loss(name: str, **settings: Any) -> Loss:
    """A function from `errors` and `valid`, both [persons, frames, joints], to one number."""
    loss: Loss = default_registry().get("loss", name).build(**settings)
    return loss
