"""The weights file: safetensors, with the model's spec inside."""

from pathlib import Path

import msgspec
import safetensors
import safetensors.torch
import torch

from stgraph.atomic import write_atomically
from stgraph.errors import StgraphError, check_format
from stgraph.nn.build import build_model
from stgraph.nn.model import Model, ModelSpec

WEIGHTS_FORMAT = 1
WEIGHTS_FILE = "model.safetensors"
_TRAINED_ON = "trained_on"


def save_model(model: Model, path: Path) -> None:
    tensors = {name: value.cpu().contiguous() for name, value in model.state_dict().items()}
    header = {
        "format": WEIGHTS_FORMAT,
        "spec": model.spec,
        "provenance_known": model.provenance_known,
    }
    metadata = {"stgraph": msgspec.json.encode(header, order="sorted").decode()}
    content = safetensors.torch.save({**tensors, _TRAINED_ON: model.trained_on}, metadata)
    write_atomically(path, content)


def load_model(path: Path) -> Model:
    """The model in evaluation mode, on the CPU."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = msgspec.json.decode((file.metadata() or {})["stgraph"])
        tensors = safetensors.torch.load_file(path)
    except (safetensors.SafetensorError, KeyError, msgspec.DecodeError) as error:
        raise StgraphError(f"{path} is not a whole stgraph weights file ({error}).") from None
    check_format(path, header.get("format"), WEIGHTS_FORMAT)
    trained_on = tensors.pop(_TRAINED_ON)
    model = restore_model(msgspec.convert(header["spec"], ModelSpec), tensors, path)
    model.trained_on, model.provenance_known = trained_on, header["provenance_known"]
    return model


def restore_model(spec: ModelSpec, tensors: dict[str, torch.Tensor], path: Path) -> Model:
    with torch.random.fork_rng(devices=[]):
        model = build_model(spec)
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        raise StgraphError(f"{path} does not fit the network that it describes: {error}") from None
    return model.eval()
