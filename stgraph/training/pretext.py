"""Scoring a decoder against what it hid from the encoder."""

from typing import NamedTuple

import torch
from torch import Tensor

from stgraph.data import Poses
from stgraph.nn import Model
from stgraph.nn.model import Encoded


class Attempt(NamedTuple):
    """One pass through encoder and decoder.

    Shapes:
        errors, baseline_errors, valid: [persons, frames, joints]
    """

    encoded: Encoded
    persons: tuple[Tensor, Tensor]  # Each one's clip and slot in the poses.
    values: Tensor  # The decoder's, [persons, frames, joints, dimensions].
    errors: Tensor  # Squared distances from the target; zero where not valid.
    baseline_errors: Tensor
    valid: Tensor


def attempt_pretext(model: Model, poses: Poses, generator: torch.Generator) -> Attempt:
    """`poses` end with the future frames that the model's decoder asks for."""
    assert model.decoder is not None
    seen, target = model.decoder.hide(poses, generator)
    present, slots = seen.occupied(), seen.valid.shape[1]
    encoded = model.encode(model.graph_of(seen._replace(present=present)))
    prediction = model.decoder(*encoded)
    persons = len(present)  # The model may have added empty persons after them.
    person = present // slots, present % slots
    valid = prediction.valid[:persons] & target.valid[person]
    goal = torch.where(valid[..., None], target.points[person], 0)

    def errors(values: Tensor) -> Tensor:
        return torch.where(valid[..., None], values[:persons].float() - goal, 0).square().sum(-1)

    values = prediction.values[:persons]
    return Attempt(encoded, person, values, errors(values), errors(prediction.baseline), valid)
