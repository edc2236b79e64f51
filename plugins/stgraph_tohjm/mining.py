"""Losses that choose which of a decoder's errors count.

Each takes `errors` and `valid`, both [persons, frames, joints]. It mines each person on their own,
and averages over the persons who have a valid entry.
"""

import torch
from torch import Tensor

from stgraph import StgraphError
from stgraph.nn import Loss
from stgraph.plugin.settings import Count


def tohjm(*, k: Count | None = None) -> Loss:
    """Time-level online hard joint mining: the k x frames largest errors, wherever they are."""

    def loss(errors: Tensor, valid: Tensor | None = None) -> Tensor:
        valid = _mask(errors, valid)
        budget = _joints_to_mine(k, errors) * valid.any(2).sum(1)
        return _mean_of_present(*_mean_of_largest(errors.flatten(1), valid.flatten(1), budget))

    return loss


def ohkm(*, k: Count | None = None) -> Loss:
    """Online hard keypoint mining: the k largest errors of each frame."""

    def loss(errors: Tensor, valid: Tensor | None = None) -> Tensor:
        valid = _mask(errors, valid)
        budget = valid.new_full((), _joints_to_mine(k, errors), dtype=torch.long)
        frames, present = _mean_of_largest(errors, valid, budget)
        return _mean_of_present(_mean_of_present(frames, present), present.any(1))

    return loss


def mse(*, k: Count | None = None) -> Loss:
    """The mean of all errors. It takes `k` only so that it can stand in for the mining losses."""

    def loss(errors: Tensor, valid: Tensor | None = None) -> Tensor:
        valid = _mask(errors, valid).flatten(1)
        return _mean_of_present(_mean_of_present(errors.flatten(1), valid), valid.any(1))

    return loss


def _mask(errors: Tensor, valid: Tensor | None) -> Tensor:
    if errors.ndim != 3 or (valid is not None and valid.shape != errors.shape):
        raise StgraphError("A loss takes errors and valid, both [persons, frames, joints].")
    return torch.ones_like(errors, dtype=torch.bool) if valid is None else valid.bool()


def _joints_to_mine(k: int | None, errors: Tensor) -> int:
    joints = errors.shape[-1]
    if k is not None and k > joints:
        raise StgraphError(f"loss.k is {k}, but must be from 1 to the number of joints, {joints}.")
    return k or (joints + 1) // 2


def _mean_of_largest(errors: Tensor, valid: Tensor, budget: Tensor) -> tuple[Tensor, Tensor]:
    """Along the last axis: the mean of up to `budget` valid errors, and whether there was one."""
    count = torch.minimum(valid.sum(-1), budget)
    ranked = torch.where(valid, errors, -torch.inf).sort(descending=True).values
    chosen = torch.arange(errors.shape[-1], device=errors.device) < count[..., None]
    return _mean_of_present(ranked, chosen), count > 0


def _mean_of_present(values: Tensor, present: Tensor) -> Tensor:
    return torch.where(present, values, 0).sum(-1) / present.sum(-1).clamp(min=1)
