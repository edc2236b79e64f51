"""One person's nodes and edges, at the three scales of a layout."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations
from math import lcm
from typing import Literal, TypeAlias, get_args

import torch
from torch import Tensor

from stgraph.errors import unknown
from stgraph.skeleton import Group, Layout, LayoutLike, get_layout
from stgraph.skeleton.groups import tree_depths

Bones: TypeAlias = Literal["segments", "physical"]
EdgeType: TypeAlias = tuple[str, str, str]

SCALES = ("joint", "bone", "part")
EDGE_TYPES: tuple[EdgeType, ...] = (
    ("joint", "link", "joint"),
    ("bone", "link", "bone"),
    ("part", "link", "part"),
    ("joint", "up", "bone"),
    ("bone", "down", "joint"),
    ("bone", "up", "part"),
    ("part", "down", "bone"),
)


@dataclass(frozen=True)
class Nodes:
    """The nodes of one scale: each one's neighbour towards the centre, and its hops from there."""

    names: tuple[str, ...]
    parents: tuple[int, ...]
    depths: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.names)


@dataclass(frozen=True, eq=False)
class Topology:
    """Shared between callers: read its tensors, never write to them.

    Shapes:
        edges[type]: [2, edges], sources above targets
        operands[scale]: [nodes, 2, k], the start and end joints of each coarse node
    """

    layout: Layout
    nodes: dict[str, Nodes]
    edges: dict[EdgeType, Tensor]
    operands: dict[str, Tensor]

    @cached_property
    @torch.inference_mode(False)
    def matrices(self) -> tuple[Tensor, ...]:
        """Each of `EDGE_TYPES` as [1, targets, sources]."""
        return tuple(self.adjacency(kind)[None] for kind in EDGE_TYPES)

    def adjacency(self, edge_type: EdgeType) -> Tensor:
        """The edges as a 0/1 matrix: [targets, sources]."""
        source, _, target = edge_type
        edges = self.edges[edge_type]
        matrix = edges.new_zeros(
            len(self.nodes[target]), len(self.nodes[source]), dtype=torch.float
        )
        matrix[edges[1], edges[0]] = 1
        return matrix


def get_topology(
    layout: LayoutLike, bones: Bones = "segments", device: torch.device | str = "cpu"
) -> Topology:
    if bones not in get_args(Bones):
        raise unknown("kind of bones", bones, get_args(Bones))
    return _topology(get_layout(layout), bones, torch.device(device))


@cache
@torch.inference_mode(False)  # Cached tensors outlive the caller's mode.
def _topology(layout: Layout, kind: Bones, device: torch.device) -> Topology:
    joints = _tree(layout.joints, layout.parents)
    if kind == "segments":
        bones, parts = layout.bones, layout.parts
        bone_nodes = _tree([bone.name for bone in bones], [bone.parent for bone in bones])
        bone_links: Iterable[tuple[int, int]] = enumerate(bone_nodes.parents)
    else:
        bones, parts, bone_nodes = _physical(layout, joints)
        bone_links = [
            (a, b)
            for a, b in combinations(range(len(bones)), 2)
            if set(bones[a].members) & set(bones[b].members)
        ]
    part_nodes = _tree([part.name for part in parts], [part.parent for part in parts])
    to_bone, to_part = _membership(bones), _membership(parts)
    edges = [
        _both_ways(enumerate(joints.parents)),
        _both_ways(bone_links),
        _both_ways(enumerate(part_nodes.parents)),
        *(to_bone, to_bone.flip(0), to_part, to_part.flip(0)),
    ]
    return Topology(
        layout,
        {"joint": joints, "bone": bone_nodes, "part": part_nodes},
        {name: index.to(device) for name, index in zip(EDGE_TYPES, edges, strict=True)},
        {"bone": _operands(bones).to(device), "part": _operands(parts).to(device)},
    )


def _tree(names: Sequence[str], parents: Sequence[int]) -> Nodes:
    return Nodes(tuple(names), tuple(parents), tuple(tree_depths(parents)))


def _physical(layout: Layout, joints: Nodes) -> tuple[tuple[Group, ...], tuple[Group, ...], Nodes]:
    """A bone from each joint's parent to it. It belongs to the part that holds that joint."""
    moved = [joint for joint, parent in enumerate(layout.parents) if joint != parent]
    bone_of = {joint: bone for bone, joint in enumerate(moved)}
    bones = []
    for joint in moved:
        parent = layout.parents[joint]
        above = bone_of.get(parent, bone_of[joint])
        bones.append(Group(layout.joints[joint], (parent, joint), (parent,), (joint,), above))
    parts = []
    for part in layout.parts:
        held = [joint for member in part.members for joint in layout.bones[member].members]
        members = tuple(bone_of[joint] for joint in held if joint in bone_of)
        parts.append(Group(part.name, members, part.start, part.end, part.parent))
    nodes = Nodes(
        tuple(bone.name for bone in bones),
        tuple(bone.parent for bone in bones),
        tuple(joints.depths[joint] - 1 for joint in moved),
    )
    return tuple(bones), tuple(parts), nodes


def _edge_index(pairs: Iterable[tuple[int, int]]) -> Tensor:
    return torch.tensor(sorted(pairs), dtype=torch.long).view(-1, 2).T.contiguous()


def _both_ways(pairs: Iterable[tuple[int, int]]) -> Tensor:
    return _edge_index(edge for a, b in pairs if a != b for edge in ((a, b), (b, a)))


def _membership(groups: Sequence[Group]) -> Tensor:
    return _edge_index((m, index) for index, group in enumerate(groups) for m in group.members)


def _operands(groups: Sequence[Group]) -> Tensor:
    """Joints repeated up to a common count, which leaves their mean and minimum as they are."""
    count = lcm(*(len(side) for group in groups for side in (group.start, group.end)))
    return torch.tensor(
        [[side * (count // len(side)) for side in (g.start, g.end)] for g in groups]
    )
