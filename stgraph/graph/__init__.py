"""Multiscale heterogeneous graphs of skeleton sequences. Needs no trainer and no plugin."""

from stgraph.graph.builders import batch_from_tensors, build_batch, build_graph
from stgraph.graph.dense import DenseGraph, Scale, lower
from stgraph.graph.flat import flatten_time, space_time_graph
from stgraph.graph.partitions import Strategy, partition, partition_masks
from stgraph.graph.pyg import FlattenTime, SkeletonDataset, ToSkeletonGraph, ToSpaceTime
from stgraph.graph.topology import EDGE_TYPES, SCALES, Bones, Nodes, Topology, get_topology

__all__ = [
    "EDGE_TYPES",
    "SCALES",
    "Bones",
    "DenseGraph",
    "FlattenTime",
    "Nodes",
    "Scale",
    "SkeletonDataset",
    "Strategy",
    "ToSkeletonGraph",
    "ToSpaceTime",
    "Topology",
    "batch_from_tensors",
    "build_batch",
    "build_graph",
    "flatten_time",
    "get_topology",
    "lower",
    "partition",
    "partition_masks",
    "space_time_graph",
]
