"""Values with gaps. A difference is known only where both of its terms are."""

from typing import NamedTuple

import torch
from torch import Tensor


class Measure(NamedTuple):
    """`known` has as many axes as `values`, which mean nothing where it is false."""

    values: Tensor
    known: Tensor

    def take(self, axis: int, indices: Tensor) -> "Measure":
        return Measure._make(tensor.index_select(axis, indices) for tensor in self)

    def minus(self, other: "Measure") -> "Measure":
        return Measure(self.values - other.values, self.known & other.known)

    def motion(self, axis: int) -> "Measure":
        """The next frame along `axis` minus this one. The last frame's is unknown."""
        steps = self.values.shape[axis] - 1
        following = Measure._make(
            torch.cat([x.narrow(axis, 1, steps), torch.zeros_like(x.narrow(axis, 0, 1))], axis)
            for x in self
        )
        return following.minus(self)

    def of_partners(self, clip: Tensor) -> "Measure":
        """For each person on axis 0, the mean of the others in their `clip` [persons]."""
        values, person = self.values * self.known, torch.arange(clip.shape[0], device=clip.device)
        others = ((clip[:, None] == clip) & (person[:, None] != person)).to(values.dtype)
        with torch.autocast(values.device.type, enabled=False):
            total, count = (
                (others @ x.flatten(1)).view_as(x) for x in (values, self.known.to(values.dtype))
            )
        return Measure(total / count.clamp(min=1), count > 0)
