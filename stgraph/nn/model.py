"""The model: an encoder, a classifier and perhaps a decoder, joined."""

import copy
from typing import Literal, NamedTuple

import msgspec
import torch
from torch import Tensor, nn
from torch_geometric.data import HeteroData

from stgraph.data import Form, InputSpec, Poses
from stgraph.errors import StgraphError
from stgraph.graph import SCALES, DenseGraph, Scale, get_topology, lower
from stgraph.graph.dense import described
from stgraph.nn.contracts import Classifier, Decoder, Encoder, Features
from stgraph.nn.norm import BatchNorm
from stgraph.nn.pooling import masked_mean, masked_sum
from stgraph.nn.streams import Streams
from stgraph.plugin import Choice
from stgraph.skeleton import Up

_USUAL_ACTIVITY_BAR = 0.08


class Serving(msgspec.Struct, frozen=True, kw_only=True):
    """What prediction knows of the training clips."""

    temperature: float = 1.0  # Divides the logits, to calibrate scores.
    fps: float = 30.0  # Also assumed where no rate is known.
    clip_seconds: float = 3.0
    least_activity: tuple[float, ...] = ()  # By class; see `stgraph.data.activity`.
    up: Up = "y"
    up_stated: bool = False  # By the user, so that it overrules a file's format.
    third: Literal["depth", "confidence"] | None = None

    def activity_bar(self, label: int) -> float:
        return self.least_activity[label] if self.least_activity else _USUAL_ACTIVITY_BAR


class ModelSpec(msgspec.Struct, frozen=True, kw_only=True):
    """All that it takes to build a model and to prepare its input."""

    form: Form
    classes: tuple[str, ...]
    input: InputSpec
    encoder: Choice
    backbone: Choice
    classifier: Choice
    decoder: Choice = {}
    # Compute as toolboxes that pad do: with no masks, and averaging over empty person slots.
    padded: bool = False
    serving: Serving = Serving()

    @property
    def in_channels(self) -> int:
        return self.form.channels * len(self.input.streams)


class Encoded(NamedTuple):
    features: Features
    graph: DenseGraph


class Model(nn.Module):
    """A batch of graphs, or the `DenseGraph` that `lower` makes of it, to [clips, classes].

    `trained_on` holds a hash of each clip that the weights have seen. `provenance_known` is false
    when they may have seen others.
    """

    def __init__(
        self, spec: ModelSpec, encoder: Encoder, classifier: Classifier, decoder: Decoder | None
    ) -> None:
        super().__init__()
        self.spec = spec
        self.topology = get_topology(spec.form.layout, spec.input.bones)
        self.streams = nn.ModuleDict(
            {
                scale: Streams(spec.input.streams, self.topology.nodes[scale])
                for scale in (() if spec.input.streams == ("joint",) else encoder.reads)
            }
        )
        self.encoder, self.classifier, self.decoder = encoder, classifier, decoder
        self.trained_on = torch.empty(0, dtype=torch.long)
        self.provenance_known = True
        self.either_third = False  # Whether a third channel may be a depth or a confidence.
        self.round_persons = False  # In training, for static shapes. See `compile_model`.

    @property
    def classes(self) -> tuple[str, ...]:
        return self.spec.classes

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, graph: HeteroData | DenseGraph) -> Tensor:
        return self.classify(self.encode(graph))

    def classify(self, encoded: Encoded) -> Tensor:
        logits: Tensor = self.classifier(self.pool(encoded))
        return logits

    def embed(self, graph: HeteroData | DenseGraph) -> Tensor:
        """What the classifier sees: [clips, scales * channels]."""
        return self.pool(self.encode(graph)).flatten(1)

    def lower(self, graph: HeteroData) -> DenseGraph:
        """The batch as plain tensors, which `torch.export` and `torch.compile` take."""
        channels = graph["joint"].x.shape[-1]
        self._check_form(channels - (described(graph, "channels")[0][-1] == "c"), channels)
        return lower(graph, self.topology, strict=not self.encoder.takes_hetero_data)

    def graph_of(self, poses: Poses, slots: int | None = None) -> HeteroData | DenseGraph:
        """The poses as the cheapest graph that the encoder takes. See `Poses.graph`."""
        dimensions = poses.points.shape[-1]
        self._check_form(dimensions, dimensions + (poses.confidence is not None))
        topology = get_topology(self.spec.form.layout, self.spec.input.bones, poses.points.device)
        return (poses.graph if self.encoder.takes_hetero_data else poses.dense)(topology, slots)

    def encode(self, graph: HeteroData | DenseGraph) -> Encoded:
        dense = graph if isinstance(graph, DenseGraph) else self.lower(graph)
        if self.round_persons and self.training:
            dense = self._rounded(dense)
        elif self.spec.padded or dense.clip.shape[0] == 0:
            dense = _with_empty_persons(dense, 1)
        seen = self.prepare_input(dense)
        if not self.encoder.takes_hetero_data:
            return Encoded(self.encoder(seen), dense)
        if isinstance(graph, DenseGraph):
            raise StgraphError("This model's encoder takes the HeteroData, not its dense form.")
        graph = copy.copy(graph)
        for name in SCALES:
            scale = getattr(seen, name)
            graph[name].x, graph[name].valid = scale.x.flatten(0, 1), scale.valid.flatten(0, 1)
        return Encoded(self.encoder(graph), dense)

    def pool(self, encoded: Encoded) -> Tensor:
        """The mean over each clip's valid persons, joints and steps: [clips, scales, channels]."""
        features, graph = encoded
        valid = features.valid.flatten(1)
        sums = torch.stack([masked_sum(x.flatten(1, 2), valid) for x in features.scales], 1)
        precise = torch.promote_types(sums.dtype, torch.float32)
        clips = torch.arange(graph.slots.shape[0], device=valid.device)
        member = (clips[:, None] == graph.clip).to(precise)  # [clips, persons]
        if self.spec.padded:
            # The last person is the empty one, and stands for all of a clip's empty slots.
            present = member[:, :-1]
            member = torch.cat([present, (graph.slots - present.sum(1))[:, None]], 1)
        with torch.autocast(valid.device.type, enabled=False):
            weights = member / (member * valid.sum(1)).sum(1, keepdim=True).clamp(min=1)
            return torch.unflatten(weights @ sums.flatten(1).to(precise), 1, sums.shape[1:])

    def score_steps(self, graph: HeteroData | DenseGraph) -> tuple[Tensor, Tensor]:
        """Logits [persons, steps, classes], and the valid joints [persons, steps] behind each."""
        features = self.encode(graph).features
        valid = features.valid.mT
        pooled = torch.stack([masked_mean(x.transpose(1, 2), valid) for x in features.scales], 2)
        return self.classifier(pooled.flatten(0, 1)).unflatten(0, pooled.shape[:2]), valid.sum(2)

    def prepare_input(self, graph: DenseGraph) -> DenseGraph:
        """The graph as the encoder gets it, with the input streams in its channels."""
        return DenseGraph._make([*(self._input(name, graph) for name in SCALES), *graph[3:]])

    def _check_form(self, dimensions: int, channels: int) -> None:
        form = self.spec.form
        if channels != form.channels or (dimensions != form.dimensions and not self.either_third):
            raise StgraphError(
                f"The model takes {form}, but the graph has {dimensions} "
                f"coordinates in {channels} channels."
            )

    def _rounded(self, graph: DenseGraph) -> DenseGraph:
        """Add empty persons up to a multiple of a quarter of the clips, outside BatchNorm."""
        persons, step = len(graph.clip), max(len(graph.slots) // 4, 1)
        total = max(-(-persons // step), 1) * step
        counted = (torch.arange(total, device=graph.clip.device) < persons).float()
        for module in self.modules():
            if isinstance(module, BatchNorm):
                module.counted = counted
        return _with_empty_persons(graph, total - persons)

    def _input(self, name: str, graph: DenseGraph) -> Scale:
        scale: Scale = getattr(graph, name)
        if name in self.streams:
            scale = self.streams[name](scale, graph.is_coordinate, graph.clip)
        return scale._replace(valid=torch.ones_like(scale.valid)) if self.spec.padded else scale


def _with_empty_persons(graph: DenseGraph, count: int) -> DenseGraph:
    def extend(tensor: Tensor) -> Tensor:
        return torch.cat([tensor, tensor.new_zeros(count, *tensor.shape[1:])])

    def edges(matrix: Tensor) -> Tensor:
        return matrix if matrix.shape[0] == 1 else extend(matrix)

    scales = [Scale(extend(s.x), extend(s.valid), edges(s.links)) for s in graph[:3]]
    return DenseGraph._make([*scales, *map(edges, graph[3:7]), extend(graph.clip), *graph[8:]])
