"""`report.html`: one self-contained page about a run."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stgraph.atomic import write_atomically
from stgraph.data.splits import Indices
from stgraph.viz.findings import Findings

_NOT_CURVES = ("stage", "epoch", "lr", "seconds")
_MOST_CLASSES_IN_TABLE = 30


def write_report(
    path: Path,
    title: str,
    summary: Sequence[str],
    history: Sequence[dict[str, Any]],
    classes: Sequence[str],
    confusion: Indices,
    findings: Findings,
) -> None:
    """`confusion` counts [true class, predicted class]."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader("stgraph.viz"), autoescape=True)
    stages = dict.fromkeys(line["stage"] for line in history)
    small = len(classes) <= _MOST_CLASSES_IN_TABLE
    page = environment.get_template("report.html").render(
        title=title,
        summary=summary,
        curves={
            name: _curves([line for line in history if line["stage"] == name]) for name in stages
        },
        rows=[
            _class_row(name, row, i, classes)
            for i, (name, row) in enumerate(zip(classes, confusion, strict=True))
        ],
        mistakes=[(_embedded(gif, "gif"), caption) for gif, caption in findings.mistakes],
        forecasts=[(_embedded(gif, "gif"), caption) for gif, caption in findings.forecasts],
        mined=sorted(findings.mined.items(), key=lambda item: -item[1]),
        matrices=[(*found[:3], found.values.tolist()) for found in findings.heatmaps],
        heatmap=None if small else _heatmap(confusion),
    )
    write_atomically(path, page.encode())


def _class_row(name: str, counts: Indices, index: int, classes: Sequence[str]) -> dict[str, Any]:
    wrong = np.where(np.arange(len(counts)) == index, 0, counts)
    return {
        "name": name,
        "counts": counts.tolist(),
        "clips": int(counts.sum()),
        "right": int(counts[index]),
        "mistaken_for": classes[int(wrong.argmax())] if wrong.any() else "",
    }


def _curves(lines: Sequence[dict[str, Any]]) -> str:
    names = [name for name in lines[0] if name not in _NOT_CURVES]
    figure = Figure((3 * len(names), 2.3))
    figure.subplots_adjust(0.2 / len(names), 0.2, 0.98, 0.87, wspace=0.3)
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        axes.plot([line["epoch"] for line in lines], [line.get(name) for line in lines], ".-")
        axes.set_title(name.replace("_", " "), parse_math=False)
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _data_url(figure)


def _heatmap(confusion: Indices) -> str:
    figure = Figure((7, 7))
    axes = figure.subplots()
    axes.imshow(confusion / confusion.sum(1, keepdims=True).clip(1), "Blues")
    axes.set(xlabel="predicted class", ylabel="true class")
    return _data_url(figure)


def _data_url(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=100)
    return _embedded(buffer.getvalue(), "png")


def _embedded(image: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
