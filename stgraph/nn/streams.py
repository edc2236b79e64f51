"""Joint, bone and motion input, side by side in the channels."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from stgraph.data.input import Stream
from stgraph.graph import Nodes, Scale


class Streams(nn.Module):
    """`bone` is each node minus its parent; a motion is the next frame minus this one.

    A difference with a missing node is zero. A confidence is never differenced, and stays last.
    """

    parents: Tensor

    def __init__(self, streams: Sequence[Stream], nodes: Nodes, dimensions: int) -> None:
        super().__init__()
        self.streams, self.dimensions = tuple(streams), dimensions
        self.register_buffer("parents", torch.tensor(nodes.parents), persistent=False)

    def forward(self, scale: Scale) -> Scale:
        valid = scale.valid[..., None]
        x = torch.where(valid, scale.x, 0)
        points = x[..., : self.dimensions]
        bases = {"joint": (points, valid)}
        if any(stream.startswith("bone") for stream in self.streams):
            whole = valid & valid.index_select(1, self.parents)
            bases["bone"] = ((points - points.index_select(1, self.parents)) * whole, whole)
        channels = []
        for stream in self.streams:
            base, _, motion = stream.partition("-")
            values, known = bases[base]
            if motion:
                change = (values[:, :, 1:] - values[:, :, :-1]) * (
                    known[:, :, 1:] & known[:, :, :-1]
                )
                values = functional.pad(change, (0, 0, 0, 1))
            channels.append(values)
        return scale.strided(torch.cat([*channels, x[..., self.dimensions :]], -1))
