"""Skeleton layouts, clips, and what can be done to them with NumPy alone."""

from stgraph.skeleton.catalogue import BUILT_IN, LayoutLike, get_layout, layouts_with
from stgraph.skeleton.clip import Clip, Up
from stgraph.skeleton.convert import canonical_name, common_layout, convert_layout
from stgraph.skeleton.groups import Group
from stgraph.skeleton.layout import Layout
from stgraph.skeleton.tracking import Detections

__all__ = [
    "BUILT_IN",
    "Clip",
    "Detections",
    "Group",
    "Layout",
    "LayoutLike",
    "Up",
    "canonical_name",
    "common_layout",
    "convert_layout",
    "get_layout",
    "layouts_with",
]
