"""`torch.compile` and CUDA graphs for a model's encoder and decoder."""

import shutil
from importlib.util import find_spec

import torch

from stgraph.nn import BatchNorm, Model

_SHAPES = 32  # Sizes of batch, times the stages and modes that see them.


def can_compile() -> bool:
    """For a GPU, the compiler needs Triton and a C compiler."""
    return bool(find_spec("triton") and any(map(shutil.which, ("cc", "gcc", "clang"))))


def compile_model(model: Model, backend: str = "inductor") -> None:
    """Compile in place. Persons are rounded up to a few counts, so that shapes stay static."""
    config = torch._dynamo.config
    config.recompile_limit = max(config.recompile_limit, _SHAPES)
    mode = "reduce-overhead" if model.device.type == "cuda" else None  # With CUDA graphs.
    if model.encoder.takes_hetero_data:
        return
    model.round_persons = True
    for part in filter(None, (model.encoder, model.decoder)):
        part.compile(backend=backend, mode=mode, dynamic=False)


def release_model(model: Model) -> None:
    """Back to eager calls: testing sees many shapes, each too seldom to repay a compilation."""
    model.round_persons = False
    for module in model.modules():
        module._compiled_call_impl = None
        if isinstance(module, BatchNorm):
            module.counted = None
