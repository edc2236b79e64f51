"""From a dataset's name or path to its store."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stgraph.data import Dataset, DatasetRequest, Form, InputSpec, LeftOut
from stgraph.data.cache import open_store
from stgraph.data.settings import DataSettings
from stgraph.data.store import Store
from stgraph.errors import StgraphError
from stgraph.plugin import Choice, default_registry
from stgraph.skeleton.convert import check_convertible


def choose_dataset(name_or_path: str) -> tuple[str, str | None]:
    """The registered dataset that reads it, and its root if it is a path."""
    registry, path = default_registry(), Path(name_or_path).expanduser()
    datasets = registry.components("dataset")
    if any(dataset.name == name_or_path for dataset in datasets):
        return name_or_path, None
    if not path.exists():
        if len(path.parts) > 1 or path.suffix:
            raise StgraphError(f"{path}: no such file or folder")
        return registry.get("dataset", name_or_path).name, None
    claims = {d.name: getattr(d.factory, "claims", Dataset.claims)(path) for d in datasets}
    if not any(claims.values()):
        raise StgraphError(f"{path} is no dataset that stgraph knows. See `stgraph plugins`.")
    return max(claims, key=claims.__getitem__), str(path.resolve())


def open_dataset(
    choice: Choice,
    settings: DataSettings,
    spec: InputSpec,
    form: Form | None = None,
    download: bool = False,
) -> tuple[Dataset, Store]:
    options = settings.read_options()
    root = None if settings.root is None else Path(settings.root)
    request = DatasetRequest(choice["name"], root, settings.protocol, download)
    choice = default_registry().resolve("dataset", choice)
    dataset: Dataset = default_registry().build("dataset", choice, request)
    if settings.protocol not in (None, dataset.protocol):
        request.choose_protocol([dataset.protocol])
    return dataset, open_store(dataset, choice, options, spec, form)


def open_in_form(
    choice: Choice,
    settings: DataSettings,
    spec: InputSpec,
    wanted: Callable[[Form], Form],
    download: bool = False,
) -> tuple[Dataset, Store]:
    """A store fit for use, in the form that is `wanted` for data of its own form."""
    dataset, store = open_dataset(choice, settings, spec, None, download)
    _require_readable(store, settings)
    own = store.clips.form
    if (form := wanted(own)) != own:
        if own.dimensions < form.dimensions:
            raise StgraphError(f"The weights take {form}, but the data is {own}.")
        check_convertible(own.layout, form.layout)
        dataset, store = open_dataset(choice, settings, spec, form)
        _require_readable(store, settings)
    return dataset, store


def _require_readable(store: Store, settings: DataSettings) -> None:
    if (bad := store.unreadable) and not (settings.skip_bad_files and len(store)):
        lines = [f"{len(bad)} file{'s' * (len(bad) > 1)} could not be read:"]
        lines += [f"  {entry.name}: {entry.reason}" for entry in bad]
        if len(store):
            lines.append("Fix or remove them, or add --skip-bad-files to go on without them.")
        raise StgraphError("\n".join(lines))
    if not len(store):
        raise StgraphError(
            "\n".join(
                ["The dataset holds no usable clip.", *describe_left_out(store.contents.left_out)]
            )
        )


def describe_left_out(left_out: list[LeftOut]) -> list[str]:
    """A line for each reason."""
    by_reason: dict[str, list[LeftOut]] = {}
    for entry in left_out:
        by_reason.setdefault(entry.reason, []).append(entry)
    lines = []
    for reason, entries in by_reason.items():
        splits = Counter(entry.split for entry in entries if entry.split != "any")
        where = ", ".join(f"{count} {split}" for split, count in splits.items())
        names = ", ".join(entry.name for entry in entries[:3]) + ", ..." * (len(entries) > 3)
        lines.append(f"Left out {len(entries)}{f' ({where})' * bool(where)}: {reason} ({names})")
    return lines


def describe_grouping(grouped_by: list[str]) -> str:
    return " and ".join(grouped_by) or "file (no subject or recording is known)"


def people_left_out(store: Store) -> dict[str, int]:
    return {
        "persons_left_out": int(store.records["persons_left_out"].sum()),
        "clips_with_persons_left_out": int((store.records["persons_left_out"] > 0).sum()),
        "false_bodies": int(store.records["false_bodies"].sum()),
    }


def describe_people(counts: dict[str, Any], kept: int) -> list[str]:
    lines = []
    if counts["persons_left_out"]:
        lines.append(
            f"Left out {counts['persons_left_out']} people in "
            f"{counts['clips_with_persons_left_out']} clips: each clip keeps its main {kept} "
            "(--set input.persons=N)"
        )
    if counts["false_bodies"]:
        lines.append(f"Dropped {counts['false_bodies']} false bodies: too brief, or not upright")
    return lines
