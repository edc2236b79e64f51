"""Layers that plugins share, the components' contracts, and the model that joins them.

Every layer takes and returns `[persons, nodes, frames, channels]`.
"""

from stgraph.nn.contracts import (
    Backbone,
    BlockSpec,
    Classifier,
    Decoder,
    Encoder,
    EncoderSpec,
    Features,
    HeadSpec,
    Heatmap,
    Imported,
    Importer,
    Loss,
    Prediction,
)
from stgraph.nn.conv import Conv, DilatedBranches, activate, branch_widths, shortcut
from stgraph.nn.graph_conv import GraphConv, mix_nodes
from stgraph.nn.model import Model, ModelSpec
from stgraph.nn.norm import BatchNorm, InputNorm
from stgraph.nn.pooling import masked_mean

__all__ = [
    "Backbone",
    "BatchNorm",
    "BlockSpec",
    "Classifier",
    "Conv",
    "Decoder",
    "DilatedBranches",
    "Encoder",
    "EncoderSpec",
    "Features",
    "GraphConv",
    "HeadSpec",
    "Heatmap",
    "Imported",
    "Importer",
    "InputNorm",
    "Loss",
    "Model",
    "ModelSpec",
    "Prediction",
    "activate",
    "branch_widths",
    "masked_mean",
    "mix_nodes",
    "shortcut",
]
