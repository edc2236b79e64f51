"""Random streams that depend only on the seed and on where in a run they are used."""

import hashlib

import torch


def stream(*place: object) -> torch.Generator:
    return torch.Generator().manual_seed(_number(place))


def seed_layers(device: torch.device, *place: object) -> None:
    """Seed the global stream, which initialisation and dropout draw from."""
    torch.default_generator.manual_seed(_number(place))
    if device.type == "cuda":
        torch.cuda.manual_seed(_number(place))


def _number(place: tuple[object, ...]) -> int:
    return int.from_bytes(hashlib.sha256(repr(place).encode()).digest()[:7])
