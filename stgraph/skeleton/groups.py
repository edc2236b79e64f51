"""Bone and part groups, and how a tree that names none gets them."""

from collections.abc import Sequence

import msgspec

from stgraph.errors import StgraphError


class Group(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A node of a coarse scale. Its feature is mean(`end` joints) - mean(`start` joints).

    `members` are joints for a bone, and bones for a part. `parent` is the neighbouring group
    towards the centre. `start`, `end` and `parent` come from the joint tree when left out.
    """

    name: str
    members: tuple[int, ...]
    start: tuple[int, ...] = ()
    end: tuple[int, ...] = ()
    parent: int = -1


def tree_depths(parents: Sequence[int], what: str = "joint") -> list[int]:
    """Each node's hops from the centre. Refuses anything but one tree."""
    count = len(parents)
    if outside := [parent for parent in parents if not 0 <= parent < count]:
        raise StgraphError(
            f"parent {outside[0]} is not a {what}: indices run from 0 to {count - 1}"
        )
    centres = [node for node, parent in enumerate(parents) if node == parent]
    if len(centres) != 1:
        raise StgraphError(
            f"exactly one {what} must be its own parent, the centre; found {len(centres)}"
        )
    depths = []
    for first in range(count):
        node, depth = first, 0
        while parents[node] != node:
            node, depth = parents[node], depth + 1
            if depth > count:
                raise StgraphError(f"the parents of {what} {first} form a cycle")
        depths.append(depth)
    return depths


def tree_chains(parents: Sequence[int]) -> list[list[int]]:
    """Cut a tree into unbranched chains, listed outwards. The centre opens the first."""
    depths = tree_depths(parents)
    chains: list[list[int]] = []
    chain_of: dict[int, list[int]] = {}
    for node in sorted(range(len(parents)), key=depths.__getitem__):
        parent = parents[node]
        only_child = parents.count(parent) == 1
        if depths[node] and (only_child or (depths[node] == 1 and len(chain_of) == 1)):
            chain = chain_of[parent]
        else:
            chains.append(chain := [])
        chain.append(node)
        chain_of[node] = chain
    return chains


def default_bones(joints: Sequence[str], parents: Sequence[int]) -> tuple[Group, ...]:
    """Each chain of the tree as one bone, or two when it has joints to spare."""
    halves: list[list[int]] = []
    for chain in tree_chains(parents):
        moved = sum(parents[joint] != joint for joint in chain)
        split = len(chain) - moved // 2
        halves += filter(None, [chain[:split], chain[split:]])
    return tuple(Group(joints[half[-1]], tuple(half)) for half in halves)


def default_parts(bones: Sequence[Group]) -> tuple[Group, ...]:
    """Each chain of bones as one part."""
    chains = tree_chains([bone.parent for bone in bones])
    return tuple(Group(bones[chain[-1]].name, tuple(chain)) for chain in chains)


def complete_groups(
    what: str, groups: Sequence[Group], units: Sequence[Sequence[int]], parents: Sequence[int]
) -> tuple[Group, ...]:
    """Check groups whose members index `units` (lists of joints), and fill what they omit."""
    owned = sorted(member for group in groups for member in group.members)
    if owned != list(range(len(units))) or not all(group.members for group in groups):
        unit = "joint" if what == "bone" else "bone"
        raise StgraphError(f"every {unit} must be a member of exactly one {what}, none empty")
    depths = tree_depths(parents)
    joints = [[joint for member in group.members for joint in units[member]] for group in groups]
    owner = {joint: index for index, held in enumerate(joints) for joint in held}
    completed = []
    for group, held in zip(groups, joints, strict=True):
        if not set(group.start + group.end) <= owner.keys():
            raise StgraphError(f"{what} {group.name!r} starts or ends at a joint that is not there")
        anchor = parents[min(held, key=depths.__getitem__)]
        completed.append(
            msgspec.structs.replace(
                group,
                start=group.start or (anchor,),
                end=group.end or (max(held, key=depths.__getitem__),),
                parent=owner[anchor] if group.parent < 0 else group.parent,
            )
        )
    tree_depths([group.parent for group in completed], what)
    return tuple(completed)
