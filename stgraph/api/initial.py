"""`--init`: beginning a run from weights that exist."""

from typing import Any

import torch

from stgraph.api.loading import input_for, load_beside
from stgraph.data import Form
from stgraph.errors import StgraphError
from stgraph.nn import Model
from stgraph.plugin.settings import Table
from stgraph.terminal import say
from stgraph.training.settings import Config, as_table


def load_initial(config: Config) -> Model | None:
    if config.init is None:
        return None
    return load_beside(config.init, config.data.layout, **config.importer)


def inherited_settings(config: Config, initial: Model | None) -> Table:
    """What replaces the recipe's choices: the initial network, and a profile's sampling."""
    layer: dict[str, Any] = {}
    if initial is not None:
        spec = initial.spec
        # A checkpoint without a profile gets the recipe's preprocessing, on its own input stream.
        kept = {"streams": spec.input.streams} if spec.padded else spec.input
        layer = {"encoder": spec.encoder, "backbone": spec.backbone, "input": as_table(kept)}
        if spec.decoder and spec.decoder["name"] == config.decoder.get("name"):
            layer["decoder"] = dict(spec.decoder)
    if config.input.profile:
        layer["input"] = as_table(input_for(config.input.profile))
    return layer


def initial_form(initial: Model | None, data: Form) -> Form:
    """The form to which the data is brought, so that the initial weights can take it."""
    if initial is None:
        return data
    form = initial.spec.form
    if initial.spec.padded and form.channels == 3 and data.dimensions == 2:
        form = Form(form.layout, 2, confidence=True)  # Keys do not say what a third channel is.
    return form


def transfer(initial: Model, model: Model) -> None:
    """Copy the encoder, and each head that still fits."""
    try:
        model.encoder.load_state_dict(initial.encoder.state_dict())
    except RuntimeError as error:
        detail = str(error).splitlines()[1].strip()[:200]
        raise StgraphError(f"The initial weights do not fit the chosen encoder: {detail}") from None
    old, new = initial.spec, model.spec
    numbered = old.classes == tuple(map(str, range(len(new.classes)))) and old.padded
    same_head = (old.classes == new.classes or numbered) and _same_shapes(
        initial.classifier, model.classifier
    )
    if same_head:
        model.classifier.load_state_dict(initial.classifier.state_dict())
    if model.decoder is not None and initial.decoder is not None and old.decoder == new.decoder:
        model.decoder.load_state_dict(initial.decoder.state_dict())
    model.trained_on = torch.cat([initial.trained_on, model.trained_on]).unique()
    model.provenance_known = initial.provenance_known
    head = "its classifier" if same_head else f"a new classifier for {len(new.classes)} classes"
    network = f"{old.encoder['name']} encoder of {old.backbone['name']} blocks"
    say(f"Initial weights: their {network}, and {head}")


def _same_shapes(a: torch.nn.Module, b: torch.nn.Module) -> bool:
    shapes = [{name: value.shape for name, value in m.state_dict().items()} for m in (a, b)]
    return shapes[0] == shapes[1]
