"""`inspect`: what a file or a dataset holds."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from stgraph.api.datasets import (
    choose_dataset,
    describe_grouping,
    describe_left_out,
    describe_people,
    open_dataset,
    people_left_out,
)
from stgraph.data import Dataset, InputSpec, LeftOut, ReadOptions
from stgraph.data.files import PathLike, children
from stgraph.data.ingest import NOBODY
from stgraph.data.reading import cause_of, recordings_at
from stgraph.data.settings import DataSettings
from stgraph.data.splits import make_splits
from stgraph.data.store import Store
from stgraph.errors import StgraphError
from stgraph.plugin import Choice, default_registry
from stgraph.plugin.settings import convert_settings, given_settings


class _Settings(msgspec.Struct):
    dataset: Choice = {}
    data: DataSettings = DataSettings()
    input: InputSpec = InputSpec()


def inspect(
    target: PathLike,
    *,
    root: PathLike | None = None,
    protocol: str | None = None,
    layout: PathLike | None = None,
    fps: float | None = None,
    set: Mapping[str, Any] | None = None,
    download: bool = False,
) -> dict[str, Any]:
    """Describe a dataset, by name or path, or a clip's file or folder."""
    data = {"data.root": root, "data.protocol": protocol, "data.layout": layout, "data.fps": fps}
    settings = convert_settings(given_settings({**data, **(set or {})}), _Settings)
    if _is_loose(Path(target), str(target)) and not settings.dataset:
        return _inspect_files(Path(target), settings.data.read_options())
    name, found = choose_dataset(str(target))
    place = msgspec.structs.replace(settings.data, root=found or settings.data.root)
    choice = {"name": name, **settings.dataset}
    dataset, store = open_dataset(choice, place, settings.input, download=download)
    return {"dataset": choice["name"], **_inspect_store(dataset, store, settings)}


def _is_loose(path: Path, name: str) -> bool:
    """Whether it is clips with no labels around them."""
    datasets = default_registry().components("dataset")
    if any(dataset.name == name for dataset in datasets):
        return False
    if not path.exists():
        return len(path.parts) > 1
    if max(getattr(d.factory, "claims", Dataset.claims)(path) for d in datasets) > 1:
        return path.suffix == ".npy" or path.name.endswith("_label.pkl")
    inside = children(path) if path.is_dir() else [path]
    return not any(p.suffix == ".zip" or p.stem.lower() == "manifest" or p.is_dir() for p in inside)


def _inspect_files(path: Path, options: ReadOptions) -> dict[str, Any]:
    found, left_out = [], []
    for recording in recordings_at(path):
        try:
            for name, clip, format_name in recording.read_all(options):
                present = clip.present
                found.append(
                    {
                        "name": name,
                        "format": format_name,
                        "layout": clip.layout.name,
                        "dimensions": clip.dimensions,
                        "confidence": clip.confidence is not None,
                        "up": clip.up,
                        "fps": clip.fps,
                        "frames": clip.frames,
                        "empty_frames": int((~present.any(0)).sum()),
                        "people": int(present.any(1).sum()),
                        "most_at_once": int(present.sum(0).max(initial=0)),
                        "false_bodies": clip.false_bodies,
                        "missing_joints": 1 - float(clip.valid[present].mean())
                        if present.any()
                        else 1.0,
                    }
                )
                if not present.any():
                    left_out.append(LeftOut(name, "any", NOBODY))
        except Exception as error:
            left_out.append(LeftOut(recording.name, "any", cause_of(error), unreadable=True))
    return {
        "clips": len(found),
        "formats": Counter(entry["format"] for entry in found),
        "layout": ", ".join(sorted({str(entry["layout"]) for entry in found})),
        "files": found,
        "left_out": msgspec.to_builtins(left_out),
    }


def _inspect_store(dataset: Dataset, store: Store, settings: _Settings) -> dict[str, Any]:
    contents, records = store.contents, store.records
    summary: dict[str, Any] = {
        "synthetic": dataset.synthetic,
        "protocol": contents.protocol,
        "clips": len(store),
        "formats": contents.formats,
        "remarks": list(contents.remarks),
        "left_out": msgspec.to_builtins(contents.left_out),
    }
    if contents.form is None:
        return summary
    try:
        made = make_splits(store, settings.data)
        splits = {
            name: getattr(made, name) for name in ("train", "validation", "test", "unlabelled")
        }
        summary["split_grouped_by"] = made.grouped_by
        summary["left_out"] += msgspec.to_builtins(made.withheld_entries(store))
    except StgraphError as error:
        splits = {"train": store.indices("any"), "test": store.indices("test")}
        summary["remarks"].append(str(error))
    copies = splits["test"][
        np.isin(records["digest"][splits["test"]], records["digest"][splits["train"]])
    ]
    counts = {
        name: np.bincount(records["label"][clips], minlength=len(contents.classes)).tolist()
        for name, clips in splits.items()
        if name != "unlabelled" and len(clips)
    }
    return summary | {
        "layout": contents.form.layout.name,
        "dimensions": contents.form.dimensions,
        "confidence": contents.form.confidence,
        "splits": {name: len(clips) for name, clips in splits.items() if len(clips)},
        "classes": {
            c: {s: n[i] for s, n in counts.items()} for i, c in enumerate(contents.classes)
        },
        "frames": _spread(store.extents["frames"]),
        "people": _spread(store.extents["persons"] + records["persons_left_out"]),
        "persons_kept": settings.input.persons,
        **people_left_out(store),
        "missing_joints": float(records["missing"].mean()),
        "test_clips_in_train": len(copies),
        "duplicates": [store.names[clip] for clip in copies],
    }


def _spread(values: ArrayLike) -> dict[str, int]:
    low, middle, high = np.percentile(np.asarray(values), [0, 50, 100]).round().astype(int).tolist()
    return {"min": low, "median": middle, "max": high}


def describe_inspection(found: dict[str, Any]) -> list[str]:
    lines = [_describe_file(entry) for entry in found.get("files", ())]
    if "classes" in found:
        lines += _describe_dataset(found)
    left_out = msgspec.convert(found["left_out"], list[LeftOut])
    lines += [
        *found.get("remarks", ()),
        *describe_left_out([e for e in left_out if not e.unreadable]),
    ]
    return lines


def _describe_form(entry: dict[str, Any]) -> str:
    return f"{entry['layout']}, {entry['dimensions']}D{' with confidence' * entry['confidence']}"


def _describe_file(entry: dict[str, Any]) -> str:
    return (
        f"{entry['name']}\n"
        f"  Format: {entry['format']}; {_describe_form(entry)}; {entry['up']} is up\n"
        f"  Frames: {entry['frames']} ({entry['empty_frames']} empty)"
        + (f", at {entry['fps']:g} a second" if entry["fps"] else "")
        + f"\n  People: {entry['people']}, at most {entry['most_at_once']} at once"
        + f"; {entry['false_bodies']} false bodies dropped" * bool(entry["false_bodies"])
        + f"\n  Missing joints: {entry['missing_joints']:.1%}"
    )


def _describe_dataset(found: dict[str, Any]) -> list[str]:
    def listed(counts: Mapping[str, int]) -> str:
        return ", ".join(f"{count} {name}" for name, count in counts.items())

    width = max(map(len, found["classes"]), default=0)
    lines = [
        f"Dataset: {found['dataset']}{' (synthetic)' * found['synthetic']}, "
        f"protocol {found['protocol']}",
        f"Format: {listed(found['formats'])}; {_describe_form(found)}",
        f"Clips: {found['clips']} ({listed(found['splits'])})",
        *(f"  {name:<{width}}  {listed(counts)}" for name, counts in found["classes"].items()),
        *(
            "{}: {min} to {max}, median {median}".format(key.title(), **found[key])
            for key in ("frames", "people")
        ),
        f"Missing joints: {found['missing_joints']:.1%}",
        f"Test clips that also occur in train: {found['test_clips_in_train']}",
        *describe_people(found, found["persons_kept"]),
    ]
    if found.get("split_grouped_by") is not None:
        lines.append(
            f"The split is stgraph's, grouped by {describe_grouping(found['split_grouped_by'])}"
        )
    return lines
