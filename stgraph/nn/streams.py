"""Joint, bone, motion and partner input, side by side in the channels."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from stgraph.data.input import Stream
from stgraph.graph import Nodes, Scale
from stgraph.nn.measure import Measure


class Streams(nn.Module):
    """`bone` is each node minus its parent; a motion is the next frame minus this one; `partner`
    is each node minus the same one of the others in the clip.

    A difference with a missing node is zero. A confidence is never differenced: each stream ends
    with it as it is.

    Shapes:
        scale.x: [persons, nodes, frames, channels]; is_coordinate: [channels]; clip: [persons]
        returns: [persons, nodes, frames, streams * channels]
    """

    parents: Tensor

    def __init__(self, streams: Sequence[Stream], nodes: Nodes) -> None:
        super().__init__()
        self.streams = tuple(streams)
        self.register_buffer("parents", torch.tensor(nodes.parents), persistent=False)

    def forward(self, scale: Scale, is_coordinate: Tensor, clip: Tensor) -> Scale:
        valid = scale.valid[..., None]
        x = torch.where(valid, scale.x, 0)
        joints = Measure(x, valid)
        bases = {"joint": joints}
        if any(stream.startswith("bone") for stream in self.streams):
            bases["bone"] = joints.minus(joints.take(1, self.parents))
        if "partner" in self.streams:
            bases["partner"] = joints.minus(joints.of_partners(clip))
        channels = []
        for stream in self.streams:
            base, _, motion = stream.partition("-")
            values, known = bases[base].motion(2) if motion else bases[base]
            channels.append(torch.where(is_coordinate, values * known, x))
        return scale.strided(torch.cat(channels, -1))
