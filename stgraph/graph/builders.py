"""Keypoints to `HeteroData`, one clip or a batch at a time."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch_geometric.data import Batch, HeteroData

from stgraph.errors import StgraphError
from stgraph.graph.topology import SCALES, Bones, Topology, get_topology
from stgraph.graph.transfer import constant
from stgraph.skeleton import LayoutLike

Array: TypeAlias = Tensor | ArrayLike


def build_graph(
    keypoints: Array,
    layout: LayoutLike,
    confidence: Array | None = None,
    valid: Array | None = None,
    bones: Bones = "segments",
    track_ids: Sequence[int] | None = None,
) -> HeteroData:
    """The multiscale graph of one clip, with one disjoint copy for each person who is present.

    Nothing is normalised. A confidence becomes the last channel of `x`. Without `valid`, a joint
    is invalid where its confidence is 0, it is not finite or, with no confidence given, all its
    coordinates are 0.

    Shapes (the person axis may be left out):
        keypoints: [persons, frames, joints, 2 or 3]
        confidence, valid: [persons, frames, joints]
    """
    batch = build_batch(
        [keypoints],
        layout,
        None if confidence is None else [confidence],
        None if valid is None else [valid],
        bones,
    )
    graph: HeteroData = batch.get_example(0)
    if track_ids is not None:
        if len(track_ids) != int(graph.num_slots):
            raise StgraphError(f"{len(track_ids)} track ids for {int(graph.num_slots)} persons.")
        graph.track_ids = graph.track_ids.new_tensor(track_ids)[graph.track_ids]
    return graph


def build_batch(
    keypoints: Iterable[Array],
    layout: LayoutLike,
    confidence: Iterable[Array] | None = None,
    valid: Iterable[Array] | None = None,
    bones: Bones = "segments",
) -> Batch:
    """What `Batch.from_data_list` gives for each clip's `build_graph`, without the collation.

    Each argument holds one entry a clip. Clips have equal frames and any number of persons.
    """
    clips = [_tensor(clip) for clip in keypoints]
    if not clips:
        raise StgraphError("A batch needs at least one clip.")
    topology = get_topology(layout, bones, clips[0].device)
    clips = [clip[None] if clip.ndim == 3 else clip for clip in clips]
    _check_shapes(clips, topology)
    points = torch.cat(clips).float()
    scores = None if confidence is None else _joined("confidence", confidence, clips).float()
    usable = points.isfinite().all(-1)
    if scores is not None:
        usable &= scores.isfinite()
    if valid is not None:
        usable &= _joined("valid", valid, clips).bool()
    else:
        usable &= (points != 0).any(-1) if scores is None else scores > 0
    slots = torch.tensor([len(clip) for clip in clips], device=points.device)
    return batch_from_tensors(points, scores, usable, slots, topology)


def batch_from_tensors(
    points: Tensor,
    confidence: Tensor | None,
    valid: Tensor,
    slots: Tensor,
    topology: Topology,
    length: Tensor | None = None,
    present: Tensor | None = None,
) -> Batch:
    """A batch from stacked person slots. Empty slots become no nodes.

    Shapes:
        points: [slots, frames, joints, 2 or 3]
        confidence, valid: [slots, frames, joints]
        slots: [clips], how many of the slots each clip has
        length: [clips], frames before padding; by default up to the last one with someone in it
        present: [persons], the slots with someone in them, if that is known without looking
    """
    present = present_slots(valid) if present is None else present
    clip = torch.repeat_interleave(slots, output_size=len(points))[present]
    persons = torch.zeros_like(slots).index_add_(0, clip, torch.ones_like(clip))
    if length is None:
        ends = valid[present].any(-1) * torch.arange(1, valid.shape[1] + 1, device=valid.device)
        length = torch.zeros_like(slots).scatter_reduce_(0, clip, ends.amax(1), "amax")
    features = scale_features(points, confidence, valid, present, topology)
    whole: dict[str, Any] = {
        "num_persons": persons,
        "num_slots": slots,
        "length": length,
        "channels": ["xyz"[: points.shape[-1]] + "c" * (confidence is not None)] * len(slots),
        "track_ids": present - (slots.cumsum(0) - slots)[clip],
        "layout": [topology.layout.name] * len(slots),
    }
    return _assemble(features, whole, clip, topology)


def present_slots(valid: Tensor) -> Tensor:
    """The indices of the slots that hold someone, from [slots, frames, joints]."""
    return valid.flatten(1).any(1).nonzero()[:, 0]


def scale_features(
    points: Tensor, confidence: Tensor | None, valid: Tensor, present: Tensor, topology: Topology
) -> dict[str, tuple[Tensor, Tensor]]:
    """Each scale's features and mask. A coarse node is end minus start, and invalid if either is.

    A confidence becomes the last channel, and a coarse node takes its operands' lowest.

    Shapes:
        points, confidence, valid, present: as for `batch_from_tensors`
        returns, by scale: [persons, nodes, frames, channels] and [persons, nodes, frames]
    """
    dimensions = points.shape[-1]
    x = points if confidence is None else torch.cat([points, confidence[..., None]], -1)
    x, valid = (each.index_select(0, present).transpose(1, 2).contiguous() for each in (x, valid))
    x = torch.where(valid[..., None], x, 0)
    features = {"joint": (x, valid)}
    for scale, operands in topology.operands.items():
        index = operands.flatten()
        # Both are [persons, nodes, start or end, k, frames, ...].
        ends = x.index_select(1, index).unflatten(1, operands.shape)
        seen = valid.index_select(1, index).unflatten(1, operands.shape).flatten(2, 3).all(2)
        coarse = (ends[:, :, 1] - ends[:, :, 0]).mean(2)[..., :dimensions]
        if confidence is not None:
            coarse = torch.cat([coarse, ends[..., dimensions:].amin((2, 3))], -1)
        features[scale] = (torch.where(seen[..., None], coarse, 0), seen)
    return features


def _assemble(
    features: dict[str, tuple[Tensor, Tensor]],
    whole: dict[str, Any],
    clip: Tensor,
    topology: Topology,
) -> Batch:
    """Fill a `Batch` together with the bookkeeping by which PyG takes it apart again."""
    batch = Batch(_base_cls=HeteroData)
    clips = len(whole["layout"])
    first_person = torch.nn.functional.pad(whole["num_persons"].cumsum(0), (1, 0))
    each, no_offset = torch.arange(clips + 1), torch.zeros(clips, dtype=torch.long)
    slices: dict[Any, Any] = {**dict.fromkeys(whole, each), "track_ids": first_person}
    offsets: dict[Any, Any] = {**dict.fromkeys(whole, no_offset), "layout": None, "channels": None}
    for name, value in whole.items():
        batch[name] = value
    for scale in SCALES:
        (x, valid), nodes, store = features[scale], len(topology.nodes[scale]), batch[scale]
        store.x, store.valid = x.flatten(0, 1), valid.flatten(0, 1)
        store.batch, store.ptr = clip[:, None].repeat(1, nodes).flatten(), first_person * nodes
        slices[scale] = {"x": store.ptr, "valid": store.ptr}
        offsets[scale] = {"x": no_offset, "valid": no_offset}
    person = torch.arange(len(clip), device=clip.device)[:, None]
    for edge_type, edges in topology.edges.items():
        sizes = constant(
            tuple(len(topology.nodes[scale]) for scale in edge_type[::2]), edges.device
        )
        batch[edge_type].edge_index = (edges[:, None] + sizes[:, None, None] * person).flatten(1)
        slices[edge_type] = {"edge_index": first_person * edges.shape[1]}
        offsets[edge_type] = {"edge_index": first_person[:-1, None, None] * sizes[:, None]}
    batch._num_graphs, batch._slice_dict, batch._inc_dict = clips, slices, offsets
    return batch


def _tensor(array: Array) -> Tensor:
    if isinstance(array, Tensor):
        return array
    return torch.from_numpy(np.require(array, np.float32, ["C", "W"]))


def _check_shapes(clips: list[Tensor], topology: Topology) -> None:
    layout = topology.layout
    for clip in clips:
        shape = list(clip.shape)
        if clip.ndim != 4 or shape[3] not in (2, 3) or not shape[1]:
            raise StgraphError(f"Keypoints must be [persons, frames, joints, 2 or 3], not {shape}.")
        if shape[2] != layout.num_joints:
            raise StgraphError(
                f"Keypoints have {shape[2]} joints, but layout {layout} has {layout.num_joints}."
            )
        if clip.shape[1:] != clips[0].shape[1:]:
            raise StgraphError(
                "The clips of a batch need equal frames and coordinates, "
                f"but {list(clips[0].shape)} and {shape} differ."
            )


def _joined(name: str, arrays: Iterable[Array], clips: list[Tensor]) -> Tensor:
    """Join one [persons, frames, joints] array for each clip."""
    tensors = [_tensor(array) for array in arrays]
    tensors = [tensor[None] if tensor.ndim == 2 else tensor for tensor in tensors]
    if len(tensors) != len(clips):
        raise StgraphError(f"{name} has {len(tensors)} entries for {len(clips)} clips.")
    for tensor, clip in zip(tensors, clips, strict=True):
        if tensor.shape != clip.shape[:3]:
            raise StgraphError(f"{name} must be {list(clip.shape[:3])}, not {list(tensor.shape)}.")
    return torch.cat(tensors).to(clips[0].device)
