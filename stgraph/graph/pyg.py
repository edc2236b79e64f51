"""The graph builders as PyG transforms and as a PyG dataset."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch_geometric.data import Data, Dataset, HeteroData
from torch_geometric.transforms import BaseTransform

from stgraph.errors import StgraphError
from stgraph.graph.builders import Array, build_graph
from stgraph.graph.flat import flatten_time, space_time_graph
from stgraph.graph.topology import Bones
from stgraph.skeleton import Clip, LayoutLike, convert_layout, get_layout


class ToSkeletonGraph(BaseTransform):
    """`Data(keypoints=, confidence=, valid=)` to the multiscale graph. Other attributes stay."""

    def __init__(self, layout: LayoutLike, bones: Bones = "segments") -> None:
        self.layout = get_layout(layout)
        self.bones = bones

    def forward(self, data: Data) -> HeteroData:
        rest = data.to_dict()
        keypoints, confidence, valid = (
            rest.pop(name, None) for name in ("keypoints", "confidence", "valid")
        )
        if keypoints is None:
            raise StgraphError("ToSkeletonGraph needs a Data with a `keypoints` attribute.")
        graph = build_graph(keypoints, self.layout, confidence, valid, self.bones)
        for name, value in rest.items():
            graph[name] = value
        return graph


class FlattenTime(BaseTransform):
    """`flatten_time` as a transform."""

    def forward(self, data: HeteroData) -> HeteroData:
        return flatten_time(data)


class ToSpaceTime(BaseTransform):
    """`space_time_graph` as a transform."""

    def __init__(self, scale: str = "joint") -> None:
        self.scale = scale

    def forward(self, data: HeteroData) -> Data:
        return space_time_graph(data, self.scale)


class SkeletonDataset(Dataset):
    """The graphs of clips or keypoint arrays, built on access, with `labels` as `y`.

    `frames` picks that many evenly spaced frames, so that clips of any length batch together.
    """

    def __init__(
        self,
        clips: Sequence[Clip | Array],
        layout: LayoutLike | None = None,
        labels: Sequence[int] | None = None,
        *,
        frames: int | None = None,
        bones: Bones = "segments",
        transform: Callable[[HeteroData], Any] | None = None,
    ) -> None:
        super().__init__(transform=transform)
        if labels is not None and len(labels) != len(clips):
            raise StgraphError(f"There are {len(labels)} labels for {len(clips)} clips.")
        self.clips, self.labels, self.frames, self.bones = clips, labels, frames, bones
        self.layout = None if layout is None else get_layout(layout)

    def len(self) -> int:
        return len(self.clips)

    def get(self, idx: int) -> HeteroData:
        clip = self.clips[idx]
        if isinstance(clip, Clip):
            clip = clip if self.layout is None else convert_layout(clip, self.layout)
            keypoints, confidence = torch.tensor(clip.keypoints), clip.confidence
            layout, track_ids = clip.layout, clip.track_ids
        elif self.layout is None:
            raise StgraphError("Keypoint arrays need a layout.")
        else:
            keypoints, confidence = torch.as_tensor(clip), None
            layout, track_ids = self.layout, None
        if self.frames is not None:
            picked = torch.linspace(0, keypoints.shape[-3] - 1, self.frames).round().long()
            keypoints = keypoints[..., picked, :, :]
            confidence = None if confidence is None else confidence[:, picked.numpy()]
        graph = build_graph(keypoints, layout, confidence, None, self.bones, track_ids)
        if self.labels is not None:
            graph.y = torch.tensor([int(self.labels[idx])])
        return graph
