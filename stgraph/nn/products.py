"""Matrix products, through oneDNN on the CPUs where that is both faster and as exact."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

_WORTHWHILE = 1_000_000  # Multiplications, below which oneDNN's set-up costs more than it saves.
_WORTHWHILE_CONVOLUTION = 5_000_000


def is_eager_cpu(x: Tensor) -> bool:
    """Whether the CPU paths apply. Compilers and exporters get the plain operators instead."""
    return (
        not torch.compiler.is_compiling()
        and type(x) is Tensor
        and x.is_cpu
        and x.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and not torch._C._get_tracing_state()
        and not torch._C._are_functorch_transforms_active()
    )


def product(matrix: Tensor, x: Tensor) -> Tensor:
    """[1 or batch, targets, sources] times [batch, sources, values]."""
    matrix = matrix.expand(x.shape[0], -1, -1)
    if is_eager_cpu(x) and x.numel() * matrix.shape[1] >= _WORTHWHILE and _onednn_is_exact():
        y: Tensor = _Product.apply(matrix, x)  # type: ignore[no-untyped-call]
        return y
    return matrix.bmm(x)


def idle_dilation(image: Tensor, weight: Tensor) -> tuple[int, int]:
    """A dilation that changes nothing in a pointwise convolution, but may send it to oneDNN.

    On one thread and under 16 images, torch otherwise takes a path that is half as fast.
    """
    pays = (
        torch.get_num_threads() == 1
        and weight.shape[2] == 1
        and image.numel() // image.shape[1] * weight.numel() >= _WORTHWHILE_CONVOLUTION
        and torch.backends.mkldnn.is_available()
        and torch.backends.mkldnn.enabled
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    )
    return 1 + bool(pays), 1


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Tensor, x: Tensor) -> Tensor:
        by_matrix, by_x = ctx.needs_input_grad
        ctx.save_for_backward(matrix if by_x else None, x if by_matrix else None)
        return _through_onednn(matrix, x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        matrix, x = ctx.saved_tensors
        return (
            None if x is None else product(grad, x.mT),
            None if matrix is None else product(matrix.mT, grad),
        )


def _through_onednn(first: Tensor, second: Tensor) -> Tensor:
    """torch picks oneDNN only if it may round to bfloat16, which it does only with AMX."""
    setting = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = setting.fp32_precision
    if before == "bf16":  # By the user or by another thread, and theirs to undo.
        return first.bmm(second)
    setting.fp32_precision = "bf16"
    try:
        return first.bmm(second)
    finally:
        setting.fp32_precision = before


@cache
def _onednn_is_exact() -> bool:
    if torch.backends.cpu.get_cpu_capability() != "AVX512" or torch.cpu._is_amx_tile_supported():
        return False
    identity = torch.eye(256, dtype=torch.float32, device="cpu")[None]
    thirds = torch.full_like(identity, 1 / 3)
    return _through_onednn(identity, thirds).equal(thirds)
