"""Forms of the graph with two-dimensional features, which stock PyG layers take."""

import copy

import torch
from torch_geometric.data import Data, HeteroData

from stgraph.graph.topology import SCALES


def flatten_time(graph: HeteroData) -> HeteroData:
    """The same graph with `x: [nodes, frames * channels]`, for `HeteroConv` and `to_hetero`."""
    flat = copy.copy(graph)
    for scale in SCALES:
        flat[scale].x = graph[scale].x.flatten(1)
    return flat


def space_time_graph(graph: HeteroData, scale: str = "joint") -> Data:
    """One homogeneous graph with a node for each valid node and frame of one scale.

    Edges of `edge_type` 0 are the skeleton's links inside a frame; those of type 1 join a node to
    itself in the next and previous frame. `node` and `frame` say where each row came from.

    Shapes:
        x: [rows, channels]; node, frame: [rows]; edge_index: [2, edges]; edge_type: [edges]
    """
    store = graph[scale]
    valid = store.valid  # [nodes, frames]
    row = torch.where(valid, valid.flatten().cumsum(0).view_as(valid) - 1, -1)
    spatial = row[graph[scale, "link", scale].edge_index].flatten(1)
    onward = torch.stack([row[:, :-1], row[:, 1:]]).flatten(1)
    edge_index = torch.cat([spatial, onward, onward.flip(0)], 1)
    temporal = torch.arange(edge_index.shape[1], device=row.device) >= spatial.shape[1]
    kept = (edge_index >= 0).all(0)
    node, frame = valid.nonzero().T
    nodes_a_person = len(valid) // max(len(graph.track_ids), 1)
    data = Data(
        x=store.x[valid],
        edge_index=edge_index[:, kept],
        edge_type=temporal[kept].long(),
        node=node % max(nodes_a_person, 1),
        frame=frame,
        y=getattr(graph, "y", None),
    )
    if "batch" in store:
        data.batch = store.batch[node]
    return data
