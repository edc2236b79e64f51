"""A batch of graphs lowered to plain tensors, which dense layers, compilers and exporters take."""

import weakref
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.data import HeteroData

from stgraph.errors import StgraphError
from stgraph.graph.topology import EDGE_TYPES, SCALES, EdgeType, Topology
from stgraph.graph.transfer import constant
from stgraph.skeleton import BUILT_IN


class Scale(NamedTuple):
    """One scale of a batch.

    Shapes:
        x: [persons, nodes, frames, channels]
        valid: [persons, nodes, frames]
        links: [1, targets, sources], or [persons, ...] when persons differ in their edges
    """

    x: Tensor
    valid: Tensor
    links: Tensor

    def strided(self, x: Tensor, stride: int = 1) -> "Scale":
        """This scale with new features, which have one frame for each `stride` of the old ones."""
        if stride == 1:
            return Scale(x, self.valid, self.links)
        valid = functional.max_pool1d(self.valid.float(), 2 * stride - 1, stride, stride - 1)
        return Scale(x, valid > 0, self.links)

    def edge_index(self) -> Tensor:
        """The links as PyG edges between the rows of `x.flatten(0, 1)`: [2, edges]."""
        persons, nodes = self.x.shape[:2]
        person, target, source = self.links.expand(persons, -1, -1).nonzero().T
        return torch.stack([source + person * nodes, target + person * nodes])


class DenseGraph(NamedTuple):
    """The three scales, the edges between them, and who belongs to which clip.

    Shapes:
        joint_to_bone, ...: [1 or persons, targets, sources]
        clip: [persons]
        slots, length: [clips]
        is_coordinate: [channels], false for a confidence
    """

    joint: Scale
    bone: Scale
    part: Scale
    joint_to_bone: Tensor
    bone_to_joint: Tensor
    bone_to_part: Tensor
    part_to_bone: Tensor
    clip: Tensor
    slots: Tensor
    length: Tensor
    is_coordinate: Tensor


def lower(graph: HeteroData, topology: Topology, *, strict: bool = True) -> DenseGraph:
    """View a graph or a batch as dense tensors. Features are not copied.

    With `strict`, edges that dense layers cannot honour are refused rather than left out.
    """
    clip = torch.repeat_interleave(graph.num_persons, output_size=len(graph.track_ids))
    _check_nodes(graph, topology, len(clip))
    if strict and (foreign := set(graph.edge_types) - set(EDGE_TYPES)):
        raise _cannot_honour(f"edges of type {min(foreign)}")
    edges = _vouched_edges(graph) or [
        _adjacency(graph, kind, topology, len(clip), strict) for kind in EDGE_TYPES
    ]
    scales = []
    for scale, links in zip(SCALES, edges, strict=False):
        shape = (len(clip), len(topology.nodes[scale]))
        store = graph[scale]
        scales.append(Scale(store.x.unflatten(0, shape), store.valid.unflatten(0, shape), links))
    channels, scored = scales[0].x.shape[-1], described(graph, "channels")[0].endswith("c")
    is_coordinate = coordinate_mask(channels, scored, clip.device)
    return DenseGraph._make(
        [*scales, *edges[len(SCALES) :], clip, graph.num_slots, graph.length, is_coordinate]
    )


def coordinate_mask(channels: int, scored: bool, device: torch.device) -> Tensor:
    """`DenseGraph.is_coordinate`."""
    return constant((*[True] * (channels - 1), not scored), device)


def described(graph: HeteroData, name: str) -> list[str]:
    """A text attribute of each graph in a batch, or of a lone graph."""
    value = graph[name]
    return [value] if isinstance(value, str) else list(value)


def vouch_for_edges(graph: HeteroData, topology: Topology) -> None:
    """Note that the edges are the topology's own, so that `lower` need not read them back.

    The note lapses when any is replaced or written to. A graph with it cannot be pickled.
    """
    if not torch.is_inference_mode_enabled():
        edges = [graph[kind].edge_index for kind in EDGE_TYPES]
        graph._vouched = (topology, [(weakref.ref(index), index._version) for index in edges])


def _vouched_edges(graph: HeteroData) -> list[Tensor] | None:
    topology, noted = getattr(graph, "_vouched", (None, ()))
    if topology is None or graph.edge_types != list(EDGE_TYPES):
        return None
    for store, (reference, version) in zip(graph.edge_stores, noted, strict=True):
        if (
            len(store) != 1
            or store.edge_index is not reference()
            or store.edge_index._version != version
        ):
            return None
    return list(topology.matrices)


def _check_nodes(graph: HeteroData, topology: Topology, persons: int) -> None:
    expected = topology.layout.name
    for name in set(described(graph, "layout")):
        if name != expected and name in BUILT_IN and expected in BUILT_IN:
            raise StgraphError(f"The graph has layout {name}, but the model takes {expected}.")
    for scale in SCALES:
        found, nodes = len(graph[scale].x), len(topology.nodes[scale])
        if found != persons * nodes:
            raise StgraphError(
                f"The graph has {found} {scale} nodes for {persons} persons, but the model takes "
                f"{nodes} a person. Build it with the model's layout ({expected}) and bones."
            )


def _adjacency(
    graph: HeteroData, edge_type: EdgeType, topology: Topology, persons: int, strict: bool
) -> Tensor:
    x = graph["joint"].x
    sources, targets = (len(topology.nodes[scale]) for scale in edge_type[::2])
    matrix: Tensor = x.new_zeros(max(persons, 1), targets, sources)
    if edge_type not in graph.edge_types:
        return matrix[:1]
    store = graph[edge_type]
    source, target = store.edge_index
    inside = source // sources == target // targets
    if strict and not inside.all():
        raise _cannot_honour(f"{edge_type} edges between two persons")
    if strict and (extra := {"edge_weight", "edge_attr"} & set(store.keys())):
        raise _cannot_honour(f"the {min(extra)} of {edge_type}")
    matrix.view(-1).index_add_(0, target * sources + source % sources, inside.to(matrix))
    return matrix[:1] if torch.equal(matrix[1:], matrix[:-1]) else matrix


def _cannot_honour(what: str) -> StgraphError:
    return StgraphError(
        f"Dense layers cannot honour {what}. Use an encoder that works on the HeteroData "
        "with MessagePassing (takes_hetero_data = True)."
    )
