"""Averages that leave invalid entries out."""

from torch import Tensor


def masked_sum(x: Tensor, valid: Tensor) -> Tensor:
    """[..., items, channels] to [..., channels], over the items that `valid` [..., items] marks."""
    return (x * valid[..., None]).sum(-2)


def masked_mean(x: Tensor, valid: Tensor) -> Tensor:
    """As `masked_sum`, over the count. It is zero where nothing is valid."""
    return masked_sum(x, valid) / valid.sum(-1, keepdim=True).clamp(min=1)
