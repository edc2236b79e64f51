"""ONNX files that take raw keypoints."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import msgspec
import torch
from torch import Tensor, nn

from stgraph.atomic import write_atomically
from stgraph.data import Poses
from stgraph.data.focus import focus_positions
from stgraph.data.normalise import normalise
from stgraph.data.prepare import upright_matrix
from stgraph.data.timing import interpolate, sample_positions
from stgraph.errors import StgraphError
from stgraph.nn import Model
from stgraph.nn.frozen import freeze

ONNX_FORMAT = 1


class FromKeypoints(nn.Module):
    """Keypoints [clips, persons, frames, joints, channels], zero where missing, to logits.

    Preprocessing is part of it, except for another toolbox's, which the caller applies.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model, self.spec, self.topology = model, model.spec, model.topology
        _ = self.topology.matrices  # Cached now, or the tracer would cache its own tensors.
        self.turn = torch.from_numpy(
            upright_matrix(self.spec.serving.up, self.spec.form.dimensions)
        )

    def forward(self, keypoints: Tensor) -> Tensor:
        form = self.spec.form
        strength = keypoints[..., -1] if form.confidence else keypoints.abs().sum(-1)
        if self.spec.padded:  # Its network masks nothing, and its channels may be of any kind.
            strength = keypoints.abs().sum(-1)
        valid = (strength > 0) & (keypoints.abs().sum(-1) < torch.inf)
        if not (self.spec.input.profile or self.spec.padded):
            keypoints, valid = self._sample(keypoints, valid)
        clips, persons, frames = valid.shape[:3]
        poses = Poses(
            keypoints[..., : form.dimensions],
            keypoints[..., -1] if form.confidence else None,
            valid,
            length=torch.full((clips,), frames),
            present=torch.arange(clips * persons),  # Shapes may not depend on who is there.
        )
        graph = poses.dense(self.topology)
        graph = graph._replace(slots=graph.slots.clamp(min=self.spec.input.persons))
        logits: Tensor = self.model(graph)
        return logits

    def _sample(self, keypoints: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        """Keep the main people, trim empty frames from both ends, resample and normalise."""
        spec, form = self.spec.input, self.spec.form
        clip = torch.arange(keypoints.shape[0])[:, None]
        weight = torch.where(valid, keypoints[..., -1], 0) if form.confidence else valid.float()
        kept = torch.sym_min(keypoints.shape[1], spec.persons)  # torch 2.11 cannot size a slice.
        main = weight.sum((2, 3)).topk(kept).indices
        values = torch.where(valid[..., None], keypoints, torch.nan)[clip, main].transpose(1, 2)
        occupied = valid[clip, main].any(3).any(1).float()  # [clips, frames]
        first = occupied.argmax(1)
        last = (occupied * torch.arange(keypoints.shape[2])).argmax(1)

        def read(frames: Tensor) -> Tensor:
            return values[clip, first[:, None] + frames.clamp(min=0)].transpose(1, 2)

        at, length = sample_positions(last - first + 1, spec)
        at = focus_positions(at, spec, lambda frames: read(frames)[..., : form.dimensions])
        sampled, valid = interpolate(at, read)
        points = sampled[..., : form.dimensions] @ self.turn.T
        poses = Poses(points, None, valid & (at >= 0)[:, None, :, None], length)
        if spec.normalise:
            poses = normalise(poses, spec.frames, self.topology, spec.align)
        return torch.cat([poses.points, sampled[..., form.dimensions :]], -1), poses.valid


def export_onnx(model: Model, path: Path) -> None:
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise StgraphError(
            "Export needs the `onnx` extra: pip install '.[onnx]' in stgraph's folder."
        )
    if model.encoder.takes_hetero_data:
        raise StgraphError("An encoder that takes the HeteroData cannot be exported.")
    spec, form = model.spec, model.spec.form
    example = torch.ones(3, spec.input.persons + 3, 37, form.layout.num_joints, form.channels)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            FromKeypoints(freeze(model).cpu()).eval(),
            (example,),
            input_names=["keypoints"],
            output_names=["logits"],
            dynamic_shapes=[{0: "clips", 1: "persons", 2: "frames"}],
            verbose=False,
        )
    assert program is not None
    metadata = {
        "stgraph_format": ONNX_FORMAT,
        "classes": spec.classes,
        "layout": form.layout,
        "channels": [*"xyz"[: form.dimensions], *["confidence"] * form.confidence],
        "up": spec.serving.up,
        "preprocessing": spec.input,
        "temperature": spec.serving.temperature,
    }
    program.model.metadata_props.update(
        {k: msgspec.json.encode(v).decode() for k, v in metadata.items()}
    )
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with the exporting machine's paths.
    write_atomically(path, program.model_proto.SerializeToString())
