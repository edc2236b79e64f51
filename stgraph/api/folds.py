"""`cross_validate`: one run for each fold of a grouped split."""

from collections.abc import Mapping
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from stgraph.api.result import Result
from stgraph.api.training import run
from stgraph.data.files import PathLike
from stgraph.errors import StgraphError
from stgraph.terminal import quiet, say
from stgraph.training.folder import RunFolder, write_json
from stgraph.training.metrics import wilson_interval


def cross_validate(
    folds: int,
    *,
    out: PathLike | None = None,
    set: Mapping[str, Any] | None = None,
    **arguments: Any,
) -> Result:
    """Train `out/fold-0`, `out/fold-1`, ..., and pool their test clips. Takes `run`'s arguments."""
    resume = bool(arguments.get("resume"))
    folder = RunFolder(Path(out)) if out else RunFolder.default("folds", resume)
    if (not resume and any(folder.path.glob("*"))) or folder.config.exists():
        raise StgraphError(f"{folder.path} is not empty. Add --resume, or choose another --out.")
    results = []
    for fold in range(folds):
        settings = {**(set or {}), "data.folds": folds, "data.fold": fold, "data.resplit": True}
        results.append(run(**arguments, set=settings, out=folder.path / f"fold-{fold}"))
    total = sum(result.test_clips for result in results)
    top1, top5 = (
        sum(result[key] * result.test_clips for result in results) / total
        for key in ("top1", "top5")
    )
    each = [result.top1 for result in results]
    pooled = Result(
        top1=top1,
        top5=top5,
        top1_interval=wilson_interval(round(top1 * total), total),
        mean_class_accuracy=mean(result.mean_class_accuracy for result in results),
        folds=each,
        top1_spread=stdev(each),
        test_clips=total,
        test_clips_in_train=sum(result.test_clips_in_train for result in results),
        split_grouped_by=results[0].split_grouped_by,
        synthetic=results[0].synthetic,
    )
    write_json(folder.result, pooled)
    with quiet(bool(arguments.get("quiet"))):
        say(f"All {folds} folds (standard deviation {stdev(each):.1%}): {pooled.describe()[0]}")
    return pooled
