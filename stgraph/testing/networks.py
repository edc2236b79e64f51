"""Checks of the components that make up a network."""

import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from stgraph.data import Form, InputSpec, Poses
from stgraph.graph import Scale, get_topology
from stgraph.nn import BlockSpec, Loss, Model, ModelSpec
from stgraph.nn.build import build_model
from stgraph.nn.frozen import freeze
from stgraph.nn.weights import load_model, save_model
from stgraph.plugin import Choice, default_registry
from stgraph.testing.support import (
    FORMS,
    FRAMES,
    Factory,
    close,
    expect,
    expect_shape,
    named,
    sample_poses,
)
from stgraph.training.pretext import attempt_pretext

_CLASSES = ("a", "b", "c", "d")


def check_backbone(backbone: Factory, **settings: Any) -> None:
    """Shapes at every stride and scale, use of the links, and all that a whole model must do."""
    topology = get_topology("kinect20")
    with named("backbone", backbone) as name:
        choice = {"name": name, **settings}
        for scale, before, stride, first in (
            ("joint", 3, 1, True),
            ("bone", 12, 1, False),
            ("part", 6, 2, False),
        ):
            nodes, links = topology.nodes[scale], topology.adjacency((scale, "link", scale))[None]
            block = default_registry().build(
                "backbone", choice, BlockSpec(nodes, before, 12, stride, first)
            )
            x = torch.randn(2, len(nodes), FRAMES, before)
            given = Scale(x.clone(), torch.ones(x.shape[:3], dtype=torch.bool), links)
            shape = (2, len(nodes), math.ceil(FRAMES / stride), 12)
            expect_shape(y := block.eval()(given), shape, f"the output at stride {stride}")
            expect(given.x.equal(x), "a block must leave its input as it is")
            ignored = close(y, block(given._replace(links=0 * links)))
            expect(
                not ignored or block.learns_topology, "it ignores scale.links: set learns_topology"
            )
        _check_models("backbone", choice)


def check_encoder(encoder: Factory, **settings: Any) -> None:
    """Shapes, gradients, masks, independence of other clips, saving and loading, in 2D and 3D."""
    with named("encoder", encoder) as name:
        _check_models("encoder", {"name": name, **settings})


def check_classifier(classifier: Factory, **settings: Any) -> None:
    """As `check_encoder`."""
    with named("classifier", classifier) as name:
        _check_models("classifier", {"name": name, **settings})


def check_decoder(decoder: Factory, **settings: Any) -> None:
    """As `check_encoder`, on its predictions; and nothing that it hides may reach them."""
    with named("decoder", decoder) as name:
        _check_models("decoder", {"name": name, **settings})


def check_loss(loss: Factory, **settings: Any) -> None:
    """One number, which invalid entries, even NaN ones, change neither in value nor in gradient."""
    with named("loss", loss) as name:
        function: Loss = default_registry().build("loss", {"name": name, **settings})
    valid = sample_poses(FORMS[0]).valid.flatten(0, 1)
    errors = torch.rand(valid.shape, generator=torch.Generator().manual_seed(0)).requires_grad_()
    expect_shape(value := function(errors, valid), (), "the loss")
    (gradient,) = torch.autograd.grad(value, errors)
    expect(gradient[valid].any(), "the loss must have a gradient")
    spoiled = torch.where(valid, errors.detach(), torch.nan).requires_grad_()
    expect(close(other := function(spoiled, valid), value), "invalid entries must not change it")
    same = close(torch.autograd.grad(other, spoiled)[0], gradient) and not gradient[~valid].any()
    expect(same, "invalid entries must get no gradient")
    present = valid.any(2).any(1)
    expect(close(function(errors[present], valid[present]), value), "absent persons must not count")
    nothing = function(errors, valid & False)
    expect(
        nothing == 0 and nothing.requires_grad, "with nothing valid, it must be a differentiable 0"
    )


def _check_models(kind: str, choice: Choice) -> None:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        for form in FORMS:
            _check_model(_model(form, kind, choice), kind)


def _model(form: Form, kind: str, choice: Choice) -> Model:
    parts: dict[str, Any] = {
        "encoder": {"name": "stack", "widths": [12, 24]},
        "backbone": {"name": "stgcn"},
        "classifier": {"name": "linear"},
        kind: default_registry().resolve(kind, choice),
    }
    return build_model(ModelSpec(form=form, classes=_CLASSES, input=InputSpec(FRAMES), **parts))


def _check_model(model: Model, kind: str) -> None:
    form, decoder = model.spec.form, model.decoder
    poses = sample_poses(form, FRAMES + (decoder.horizon if decoder else 0))

    def output(model: Model, poses: Poses) -> Tensor:
        if decoder is None:
            return torch.as_tensor(model(poses.graph(model.topology)))
        attempt = attempt_pretext(model, poses, torch.Generator().manual_seed(0))
        return attempt.values * attempt.valid[..., None]

    _check_features(model, poses.frames(None, FRAMES))
    _check_gradients(
        model.encoder if kind == "backbone" else model.get_submodule(kind),
        lambda: output(model, poses),
    )
    with torch.no_grad():
        usual = output(model.eval(), poses)
        expect(usual.isfinite().all(), "the output must be finite")
        expect(output(model, poses).equal(usual), "evaluation mode must be deterministic")
        # Outputs are by clip, or for a decoder by person: the first clip has two.
        rows = 1 if decoder is None else 2
        others = poses._replace(points=torch.cat([poses.points[:1], 3 * poses.points[1:] + 1]))
        expect(
            close(output(model, others)[:rows], usual[:rows]),
            "a clip must not depend on others in its batch",
        )
        if decoder is None:
            _check_masks(model, poses, usual)
            expect(close(output(freeze(model), poses), usual), "freeze must keep the output")
        else:
            _check_hiding(model, poses, usual, output)
        with tempfile.TemporaryDirectory() as folder:
            save_model(model, path := Path(folder, "model.safetensors"))
            expect(
                close(output(load_model(path), poses), usual),
                "saving and loading must keep the output",
            )


def _check_features(model: Model, poses: Poses) -> None:
    encoder = model.encoder
    features = model.encode(poses.graph(model.topology)).features
    shape = (4, model.spec.form.layout.num_joints, math.ceil(FRAMES / encoder.stride))
    expect(len(features.scales) == encoder.num_scales, "num_scales must count the sequences")
    for x in features.scales:
        expect_shape(x, (*shape, encoder.out_channels), "features, by stride and out_channels,")
    expect_shape(features.valid, shape, "the features' mask")
    expect(not features.valid[3, 3].any(), "a joint that was never seen must stay invalid")
    expect_shape(model(poses.graph(model.topology)), (3, len(_CLASSES)), "the logits")


def _check_gradients(part: nn.Module, output: Callable[[], Tensor]) -> None:
    """Two steps, since a layer that starts at zero holds back the gradients of those before it."""
    parameters = {name: p for name, p in part.named_parameters() if p.requires_grad}
    for _ in range(2 * bool(parameters)):
        part.zero_grad()
        ((y := output()) * torch.randn_like(y)).sum().backward()
        for name, parameter in parameters.items():
            expect(parameter.grad is not None, f"{name} gets no gradient, which DDP refuses")
            assert parameter.grad is not None
            expect(parameter.grad.isfinite().all(), f"the gradient of {name} must be finite")
            parameter.data -= 0.01 * parameter.grad.sign()


def _check_masks(model: Model, poses: Poses, usual: Tensor) -> None:
    graph = poses.graph(model.topology)
    for store in graph.node_stores:
        store.x = torch.where(store.valid[..., None], store.x, 50)
    expect(close(model(graph), usual), "the values of invalid nodes must not matter")


def _check_hiding(
    model: Model, poses: Poses, usual: Tensor, output: Callable[[Model, Poses], Tensor]
) -> None:
    assert model.decoder is not None
    seen, target = model.decoder.hide(poses, torch.Generator().manual_seed(0))
    expect(usual.shape[1:] == target.points.shape[2:], "predictions must be shaped as the target")
    shown = torch.zeros_like(poses.valid)
    shown[:, :, :FRAMES] = seen.valid
    changed = poses._replace(points=torch.where(shown[..., None], poses.points, poses.points + 5))
    expect(close(output(model, changed), usual), "what it hides must not change its predictions")
