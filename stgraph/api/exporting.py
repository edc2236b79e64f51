"""`export`: a run or a checkpoint as an ONNX file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from stgraph.api.loading import check_layout, load_for_files
from stgraph.data.files import PathLike
from stgraph.data.settings import split_settings
from stgraph.errors import StgraphError
from stgraph.inference.export import export_onnx


def export(
    run: PathLike,
    out: PathLike,
    *,
    layout: PathLike | None = None,
    fps: float | None = None,
    profile: str | None = None,
    classes: PathLike | Sequence[str] | None = None,
    set: Mapping[str, Any] | None = None,
) -> None:
    """Write an ONNX file that takes raw keypoints, with class names and layout in its metadata."""
    data, rest = split_settings(set, layout=layout, fps=fps)
    model = load_for_files(run, data.layout, profile, classes, rest, needs_profile=False)
    check_layout(model, data.layout, run)
    if Path(out).suffix.lower() != ".onnx":
        raise StgraphError(f"{out} must end in .onnx.")
    export_onnx(model, Path(out))
