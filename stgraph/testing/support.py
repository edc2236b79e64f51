"""What the checks share: temporary registration, sample poses and plain failures."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, TypeAlias

import torch
from torch import Tensor

from stgraph.data import Form, Poses
from stgraph.plugin import KINDS, default_registry, hookimpl
from stgraph.skeleton import get_layout

Factory: TypeAlias = str | Callable[..., Any]

FORMS = (Form(get_layout("kinect20"), 3, False), Form(get_layout("coco17"), 2, True))
FRAMES = 13  # Odd, so that a stride has to round up.


@contextmanager
def installed(plugin: object) -> Iterator[None]:
    """Have a plugin's hooks registered inside the block, whether or not it is installed."""
    registry = default_registry()
    if registry.has(plugin):
        yield
        return
    registry.add(plugin, f"{getattr(plugin, '__name__', id(plugin))} (under test)")
    try:
        yield
    finally:
        registry.remove(plugin)


@contextmanager
def named(kind: str, factory: Factory) -> Iterator[str]:
    """The name under which `factory` is registered inside the block."""
    if isinstance(factory, str):
        yield factory
        return

    def hook(register: Callable[[str, Factory], None]) -> None:
        register("under-test", factory)

    plugin = ModuleType(f"{kind} {id(factory)}")
    setattr(plugin, f"register_{KINDS[kind]}", hookimpl(hook))
    with installed(plugin):
        yield "under-test"


def sample_poses(form: Form, frames: int = FRAMES) -> Poses:
    """Three clips: of two persons, of one, and of one with missing joints and frames."""
    generator = torch.Generator().manual_seed(0)
    shape = (3, 2, frames, form.layout.num_joints)
    valid = torch.ones(shape, dtype=torch.bool)
    valid[1:, 1] = valid[2, 0, :, 3] = valid[2, 0, 2:4] = False
    confidence = torch.rand(shape, generator=generator) + 0.1 if form.confidence else None
    points = torch.randn(*shape, form.dimensions, generator=generator)
    return Poses(points, confidence, valid, torch.full((3,), FRAMES))


def expect(condition: object, promise: str) -> None:
    if not condition:
        raise AssertionError(promise)


def expect_shape(tensor: Tensor, shape: tuple[int, ...], what: str) -> None:
    expect(tensor.shape == shape, f"{what} must be {list(shape)}, not {list(tensor.shape)}")
    expect(tensor.isfinite().all(), f"{what} must be finite")


def close(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and torch.allclose(a, b, rtol=1e-3, atol=1e-4)
