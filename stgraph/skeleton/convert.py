"""Conversion between layouts, by joint name."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from stgraph.errors import StgraphError
from stgraph.skeleton.clip import Clip
from stgraph.skeleton.groups import tree_depths
from stgraph.skeleton.layout import Layout

_SYNONYMS = {
    **dict.fromkeys(["hip_center", "spine_base", "mid_hip", "root", "hip"], "pelvis"),
    **dict.fromkeys(["spine_shoulder", "thorax"], "shoulder_center"),
    "spine_mid": "spine",
    "l_foot_index": "l_big_toe",
    "r_foot_index": "r_big_toe",
}
# Joints that a layout without them gets as the mean of others.
_MIDPOINTS = {
    "neck": ("l_shoulder", "r_shoulder"),
    "shoulder_center": ("l_shoulder", "r_shoulder"),
    "pelvis": ("l_hip", "r_hip"),
    "spine": ("l_shoulder", "r_shoulder", "l_hip", "r_hip"),
}


def canonical_name(joint: str) -> str:
    """One spelling for `LeftWrist`, `left wrist`, `LEFT_WRIST` and `l_wrist`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=^[LR])(?=[A-Z][a-z])", "_", joint.strip())
    name = re.sub(r"[\s._-]+", "_", words).lower()
    name = re.sub(r"^(l)eft_|^(r)ight_", r"\1\2_", name)
    return _SYNONYMS.get(name, name)


def check_convertible(source: Layout, target: Layout) -> None:
    found = zip(target.joints, _sources(source, target), strict=True)
    if lacking := [name for name, sources in found if not sources]:
        raise StgraphError(
            f"layout {source} cannot be converted to {target}: it lacks {', '.join(lacking)}"
        )


def convert_layout(clip: Clip, target: Layout) -> Clip:
    """The clip in another layout. Refuses when a target joint cannot be had."""
    if clip.layout.joints == target.joints:
        return clip if clip.layout == target else replace(clip, layout=target)
    check_convertible(clip.layout, target)
    sources = _sources(clip.layout, target)
    # Repeating a joint's sources up to a common count leaves their mean as it is.
    count = max(map(len, sources))
    index = np.array([found * (count // len(found)) for found in sources])  # [joints, count]
    valid = np.asarray(clip.valid[:, :, index].all(-1))
    keypoints = np.where(clip.valid[..., None], clip.keypoints, 0)[:, :, index]
    confidence = None
    if clip.confidence is not None:
        confidence = np.where(valid, clip.confidence[:, :, index].min(-1), 0)
    keypoints = np.where(valid[..., None], keypoints.mean(3), 0)
    return replace(clip, keypoints=keypoints, confidence=confidence, layout=target)


def common_layout(layouts: Sequence[Layout]) -> Layout:
    """The joints that all of `layouts` have: one of them, or else a cut of the smallest."""
    ordered = sorted(set(layouts), key=lambda layout: (layout.num_joints, layout.name))
    for candidate in ordered:
        if all(all(_sources(layout, candidate)) for layout in ordered):
            return candidate
    base = ordered[0]
    kept = [j for j in range(base.num_joints) if all(_sources(o, base)[j] for o in ordered)]
    names = ", ".join(layout.name for layout in ordered)
    if len(kept) < 2:
        raise StgraphError(f"The layouts {names} have no joints in common.")
    return _sub_layout(base, kept, "+".join(layout.name for layout in ordered))


@cache
def _sources(source: Layout, target: Layout) -> list[tuple[int, ...]]:
    """For each target joint, the source joints whose mean it is; empty if it cannot be had."""
    index = {canonical_name(name): joint for joint, name in enumerate(source.joints)}
    found = []
    for name in map(canonical_name, target.joints):
        needed = (name,) if name in index else _MIDPOINTS.get(name, (name,))
        found.append(tuple(index[n] for n in needed) if set(needed) <= index.keys() else ())
    return found


def _sub_layout(base: Layout, kept: list[int], name: str) -> Layout:
    """Each kept joint hangs from its nearest kept ancestor, or else from the new centre."""
    centre = min(kept, key=tree_depths(base.parents).__getitem__)
    parents = []
    for joint in kept:
        ancestor = base.parents[joint]
        while ancestor not in kept and ancestor != base.parents[ancestor]:
            ancestor = base.parents[ancestor]
        parents.append(kept.index(ancestor if ancestor in kept else centre))
    pairs = [(kept.index(a), kept.index(b)) for a, b in base.pairs if a in kept and b in kept]
    return Layout(name, tuple(base.joints[joint] for joint in kept), tuple(parents), tuple(pairs))
