"""Choosing devices and precision, through Lightning Fabric."""

import logging

import torch
from lightning_fabric import Fabric

from stgraph.errors import StgraphError
from stgraph.training.settings import Runtime


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is the GPU when there is one, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device("cuda" if name == "gpu" else name)
    except RuntimeError:
        device = torch.device("meta")
    if device.type not in ("cpu", "cuda"):
        raise StgraphError(f"Unknown device {name!r}. Choose auto, cpu, cuda or cuda:N.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise StgraphError(
            f"There is no device {name!r}: PyTorch sees {torch.cuda.device_count()} CUDA GPUs."
        )
    return device


def launch(runtime: Runtime) -> Fabric:
    """Start the other ranks, if any. Each runs the same program from its beginning."""
    device = choose_device(runtime.device)
    on_gpu = device.type == "cuda"
    first = device.index or 0
    if on_gpu:
        choose_device(f"cuda:{first + runtime.devices - 1}")
    low_precision = runtime.precision == "bfloat16" or (
        runtime.precision == "auto" and on_gpu and torch.cuda.is_bf16_supported(False)
    )
    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    fabric = Fabric(
        accelerator=device.type,
        devices=list(range(first, first + runtime.devices)) if on_gpu else runtime.devices,
        num_nodes=runtime.nodes,
        strategy="ddp" if runtime.devices * runtime.nodes > 1 else "auto",
        precision="bf16-mixed" if low_precision else "32-true",
    )
    fabric.launch()
    return fabric
