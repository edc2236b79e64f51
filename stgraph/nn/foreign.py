"""Other toolboxes' checkpoints: read without running anything in them, and imported."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from stgraph.errors import StgraphError, unknown
from stgraph.nn.contracts import Imported
from stgraph.plugin import default_registry
from stgraph.skeleton import Layout


class _Inert:
    """Stands in for any class or function that a checkpoint's notes name, and does nothing."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def read_tensors(path: Path) -> dict[str, Tensor]:
    """A checkpoint's state dict, unwrapped, in float32."""
    serialization = torch.serialization
    try:
        # MMAction2 keeps objects of its own beside the weights.
        zipped = zipfile.is_zipfile(path)
        names = serialization.get_unsafe_globals_in_checkpoint(path) if zipped else []
        with serialization.safe_globals([(_Inert, name) for name in names]):
            content = torch.load(path, "cpu", weights_only=True)
    except Exception as error:
        raise StgraphError(
            f"{path} is not a checkpoint of plain tensors: it is damaged, of another kind, or "
            f"holds code, which stgraph does not run ({type(error).__name__})."
        ) from None
    state = content.get("state_dict", content) if isinstance(content, Mapping) else None
    if not isinstance(state, Mapping) or not all(isinstance(v, Tensor) for v in state.values()):
        raise StgraphError(f"{path} holds no state dict. For a run, name its folder.")
    return {str(name).removeprefix("module."): value.float() for name, value in state.items()}


def import_checkpoint(path: Path, layout: Layout | None, settings: Mapping[str, Any]) -> Imported:
    """The network that the first importer to know the format makes of it."""
    state, importers = read_tensors(path), default_registry().components("importer")
    for importer in importers:
        known = importer.settings.__struct_fields__
        translate = importer.build(**{key: settings[key] for key in known if key in settings})
        try:
            imported: Imported | None = translate(state, layout)
        except KeyError as error:
            raise StgraphError(f"Cannot import {path}: it lacks {error}.") from None
        except (StgraphError, RuntimeError) as error:
            raise StgraphError(f"Cannot import {path}: {error}.") from None
        if imported is not None:
            if strange := settings.keys() - known:
                raise unknown(f"setting of the importer {importer.name}", min(strange), known)
            return imported
    names = ", ".join(importer.name for importer in importers)
    raise StgraphError(f"No importer knows the keys of {path} (tried {names}).")
