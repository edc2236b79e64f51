"""Checkpoints of the official ST-GCN, PYSKL and MMAction2, translated to our own layers."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

import torch
from torch import Tensor

from stgraph import Layout, StgraphError
from stgraph.graph import Strategy, get_topology, partition
from stgraph.nn import Imported, Importer
from stgraph.skeleton import layouts_with
from stgraph_basics.stack import Widths

Adaptive = Literal["importance", "offset"]

_USUAL_LAYOUTS = ("ntu25", "openpose18", "coco17", "hand21", "kinect20")
_PARTITIONS: dict[int, Strategy] = {1: "uniform", 2: "distance", 3: "spatial"}
_LINKS = ("joint", "link", "joint")
# The official names, and PYSKL's for the same tensors.
_OFFICIAL_NAMES = {
    r"^data_bn\.": "backbone.data_bn.",
    r"^fcn\.": "cls_head.fc.",
    r"^edge_importance\.(\d+)": r"backbone.gcn.\1.gcn.PA",
    r"^st_gcn_networks\.": "backbone.gcn.",
    r"\.tcn\.0\.": ".gcn.bn.",
    r"\.tcn\.2\.": ".tcn.conv.",
    r"\.tcn\.3\.": ".tcn.bn.",
    r"\.residual\.0\.": ".residual.conv.",
    r"\.residual\.1\.": ".residual.bn.",
}


def official(*, strides: Widths | None = None) -> Importer:
    """Official ST-GCN checkpoints. By default a block with a convolved residual has stride 2."""

    def translate(state: Mapping[str, Tensor], layout: Layout | None) -> Imported | None:
        if "st_gcn_networks.0.gcn.conv.weight" not in state:
            return None
        renamed = {}
        for name, tensor in state.items():
            for old, new in _OFFICIAL_NAMES.items():
                name = re.sub(old, new, name)
            renamed[name] = tensor
        shared = renamed.pop("A")
        renamed |= {f"backbone.gcn.{block}.gcn.A": shared for block in range(_depth(renamed))}
        return _Translation(renamed, layout, "importance").network(strides)

    return translate


def pyskl(*, strides: Widths | None = None, adaptive: Adaptive = "importance") -> Importer:
    """ST-GCN and ST-GCN++ of PYSKL and MMAction2. `adaptive` is their `gcn_adaptive`."""

    def translate(state: Mapping[str, Tensor], layout: Layout | None) -> Imported | None:
        if "backbone.gcn.0.gcn.conv.weight" not in state:
            return None
        renamed = {name.replace(".fc_cls.", ".fc."): tensor for name, tensor in state.items()}
        return _Translation(renamed, layout, adaptive).network(strides)

    return translate


def _depth(state: Mapping[str, Tensor]) -> int:
    return sum(bool(re.fullmatch(r"backbone\.gcn\.\d+\.gcn\.conv\.weight", name)) for name in state)


class _Translation:
    """Moves tensors from PYSKL's names to ours. One that is left over is an error."""

    def __init__(
        self, theirs: dict[str, Tensor], layout: Layout | None, adaptive: Adaptive
    ) -> None:
        self.theirs = {k: v for k, v in theirs.items() if not k.endswith("num_batches_tracked")}
        self.ours: dict[str, Tensor] = {}
        self.adaptive = adaptive
        adjacency = theirs["backbone.gcn.0.gcn.A"]
        if len(adjacency) not in _PARTITIONS:
            raise StgraphError(f"its graph has {len(adjacency)} subsets; only 1 to 3 are supported")
        self.plus = "backbone.gcn.0.tcn.branches.0.0.weight" in theirs
        self.strategy: Strategy = "directed" if self.plus else _PARTITIONS[len(adjacency)]
        self.topology = get_topology(_layout(adjacency, layout))

    def network(self, strides: Sequence[int] | None) -> Imported:
        theirs, blocks = self.theirs, range(_depth(self.theirs))
        in_channels = theirs["backbone.gcn.0.gcn.conv.weight"].shape[1]
        widths = [len(theirs[f"backbone.gcn.{block}.gcn.bn.weight"]) for block in blocks]
        shown = [1 + (f"backbone.gcn.{block}.residual.conv.weight" in theirs) for block in blocks]
        backbone: dict[str, object] = {"name": "stgcnpp"}
        if not self.plus:
            kernel = theirs["backbone.gcn.0.tcn.conv.weight"].shape[2]
            backbone = {
                "name": "stgcn",
                "kernel": kernel,
                "partition": self.strategy,
                "edges": "free",
            }
        if len(theirs["backbone.data_bn.weight"]) != in_channels * self.topology.layout.num_joints:
            raise StgraphError(
                "its input BatchNorm is by person slot ('MVC'), which is not supported"
            )
        self._norm(["backbone.data_bn"], "encoder.norm")
        for block in blocks:
            self._block(f"backbone.gcn.{block}", f"encoder.blocks.{block}")
        self.ours["classifier.scales.0.weight"] = theirs.pop("cls_head.fc.weight").flatten(1)
        self.ours["classifier.scales.0.bias"] = bias = theirs.pop("cls_head.fc.bias")
        if theirs:
            raise StgraphError(
                f"it has layers that ST-GCN and ST-GCN++ lack, such as {min(theirs)}"
            )
        encoder = {"name": "stack", "widths": widths, "strides": list(strides or shown)}
        layout, classifier = self.topology.layout, {"name": "linear"}
        return Imported(layout, in_channels, len(bias), encoder, backbone, classifier, self.ours)

    def _block(self, old: str, new: str) -> None:
        self._graph_conv(f"{old}.gcn", f"{new}.spatial")
        if f"{old}.residual.conv.weight" in self.theirs:
            self._conv([f"{old}.residual.conv"], f"{new}.shortcut", [f"{old}.residual.bn"])
        if not self.plus:
            self._conv([f"{old}.tcn.conv"], f"{new}.temporal", [f"{old}.tcn.bn"])
            return
        if f"{old}.gcn.down.0.weight" in self.theirs:
            self._conv([f"{old}.gcn.down.0"], f"{new}.around", [f"{old}.gcn.down.1"])
        branches, new = [f"{old}.tcn.branches.{branch}" for branch in range(6)], f"{new}.temporal"
        self._conv([f"{branch}.0" for branch in branches[:5]] + branches[5:], f"{new}.reduce")
        self._norm([f"{branch}.1" for branch in branches[:5]], f"{new}.reduce_norm")
        for index, branch in enumerate(branches[:4]):
            self._conv([f"{branch}.3.conv"], f"{new}.dilated.branches.{index}")
        self._norm([f"{old}.tcn.transform.0"], f"{new}.norm")
        self._conv([f"{old}.tcn.transform.2"], f"{new}.mix", [f"{old}.tcn.bn"])

    def _graph_conv(self, old: str, new: str) -> None:
        """Their adjacency, whatever its wiring, becomes our partition plus a learned addition."""
        adjacency = self.theirs.pop(f"{old}.A")  # [subsets, sources, targets]
        if (learned := self.theirs.pop(f"{old}.PA", None)) is not None:
            adjacency = (
                adjacency * learned if self.adaptive == "importance" else adjacency + learned
            )
        links, depths = self.topology.adjacency(_LINKS), self.topology.nodes["joint"].depths
        self.ours[f"{new}.edge_weight"] = adjacency.mT - partition(links, depths, self.strategy)
        weight = self.theirs.pop(f"{old}.conv.weight").flatten(1).unflatten(0, (len(adjacency), -1))
        self.ours[f"{new}.weight"] = weight.permute(1, 2, 0)[..., None]  # [out, in, subsets, 1]
        self.ours[f"{new}.bias"] = self.theirs.pop(f"{old}.conv.bias").view(len(adjacency), -1)
        self._norm([f"{old}.bn"], f"{new}.norm")

    def _conv(self, old: list[str], new: str, norms: Sequence[str] = ()) -> None:
        self.ours[f"{new}.weight"] = self._joined(old, "weight").mT  # Time is their first axis.
        self.ours[f"{new}.bias"] = self._joined(old, "bias")
        if norms:
            self._norm(norms, f"{new}.norm")

    def _norm(self, old: Sequence[str], new: str) -> None:
        for name in ("weight", "bias", "running_mean", "running_var"):
            self.ours[f"{new}.{name}"] = self._joined(old, name)
        self.ours[f"{new}.num_batches_tracked"] = torch.tensor(0)

    def _joined(self, layers: Sequence[str], name: str) -> Tensor:
        return torch.cat([self.theirs.pop(f"{layer}.{name}") for layer in layers])


def _layout(adjacency: Tensor, given: Layout | None) -> Layout:
    """The user's layout, else the one with exactly these links, else the toolboxes' usual one."""
    joints = adjacency.shape[-1]
    if given is not None:
        if given.num_joints != joints:
            raise StgraphError(f"it has {joints} joints, but layout {given} has {given.num_joints}")
        return given
    links = (adjacency != 0).any(0).fill_diagonal_(False).float()
    known = layouts_with(joints)
    exact = [found for found in known if get_topology(found).adjacency(_LINKS).equal(links)]
    if fitting := exact or [found for found in known if found.name in _USUAL_LAYOUTS]:
        return fitting[0]
    raise StgraphError(f"it does not show which {joints} joints it takes: give the layout")
