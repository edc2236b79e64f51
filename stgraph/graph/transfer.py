"""Sending small tensors to a device without making the host wait for it."""

from functools import cache

import torch
from torch import Tensor


def send(tensor: Tensor, device: torch.device) -> Tensor:
    if device.type == "cuda" and tensor.is_cpu:
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=device.type == "cuda")


def constant(values: tuple[object, ...], device: torch.device) -> Tensor:
    """Numbers as a tensor, sent once. Indexing with a list would send them every time."""
    tracing = torch.compiler.is_compiling()  # A tracer's tensors must not outlive it.
    return (
        torch.tensor(values, device=device)
        if tracing
        else _kept(values, type(values[0]).__name__, device)
    )


@cache
@torch.inference_mode(False)
def _kept(values: tuple[object, ...], kind: str, device: torch.device) -> Tensor:
    """`kind` is part of the key, since True equals 1."""
    return torch.tensor(values, device=device)
