"""A skeleton as data."""

from pathlib import Path

import msgspec

from stgraph.errors import StgraphError
from stgraph.plugin.settings import convert_settings
from stgraph.skeleton.groups import (
    Group,
    complete_groups,
    default_bones,
    default_parts,
    tree_depths,
)

MAX_JOINTS = 1024


class Layout(msgspec.Struct, frozen=True, cache_hash=True):
    """Named joints in a tree, grouped into bones and parts.

    `parents[j]` is joint j's neighbour towards the centre, which is its own parent. `pairs` are
    (left, right) joints. Bones and parts come from the tree when left out.
    """

    name: str
    joints: tuple[str, ...]
    parents: tuple[int, ...]
    pairs: tuple[tuple[int, int], ...] = ()
    bones: tuple[Group, ...] = ()
    parts: tuple[Group, ...] = ()

    def __post_init__(self) -> None:
        assign = msgspec.structs.force_setattr
        assign(self, "joints", tuple(self.joints))
        assign(self, "parents", tuple(self.parents))
        assign(self, "pairs", tuple(map(tuple, self.pairs)))
        self._check_joints()
        bones = self.bones or default_bones(self.joints, self.parents)
        singles = [[joint] for joint in range(len(self.joints))]
        assign(self, "bones", complete_groups("bone", bones, singles, self.parents))
        parts = self.parts or default_parts(self.bones)
        segments = [bone.members for bone in self.bones]
        assign(self, "parts", complete_groups("part", parts, segments, self.parents))

    def _check_joints(self) -> None:
        count = len(self.joints)
        if not 2 <= count <= MAX_JOINTS:
            raise StgraphError(f"a layout has 2 to {MAX_JOINTS} joints, not {count}")
        if len(self.parents) != count:
            raise StgraphError(f"there are {count} joints but {len(self.parents)} parents")
        if repeated := [name for name in self.joints if self.joints.count(name) > 1]:
            raise StgraphError(f"the joint name {repeated[0]!r} is used twice")
        tree_depths(self.parents)
        paired = [joint for pair in self.pairs for joint in pair]
        if len(set(paired)) != len(paired) or not set(paired) <= set(range(count)):
            raise StgraphError(f"pairs must hold distinct joint indices from 0 to {count - 1}")

    @classmethod
    def from_file(cls, path: Path) -> "Layout":
        """Read a TOML file. The layout takes the file's name unless it gives its own."""
        try:
            table = msgspec.toml.decode(path.read_text("utf-8-sig"))
            return convert_settings({"name": path.stem, **table}, cls)
        except (OSError, ValueError, RecursionError) as error:
            raise StgraphError(f"{path} is not a usable layout file: {error}") from None

    @property
    def num_joints(self) -> int:
        return len(self.joints)

    @property
    def mirrored(self) -> list[int]:
        """For each joint, its twin on the other side of the body, or itself."""
        twins = dict(self.pairs) | {right: left for left, right in self.pairs}
        return [twins.get(joint, joint) for joint in range(self.num_joints)]

    def __repr__(self) -> str:
        return f"Layout({self.name!r}, {self.num_joints} joints)"

    def __str__(self) -> str:
        return self.name
