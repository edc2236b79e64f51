"""The end of a run: its weights, its test figures and its report."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray

from stgraph.api.result import Result
from stgraph.api.selection import Selection
from stgraph.data.splits import Indices
from stgraph.nn.frozen import freeze
from stgraph.nn.model import Serving
from stgraph.nn.weights import save_model
from stgraph.plugin import default_registry
from stgraph.training.evaluation import pretext_sums, score_clips
from stgraph.training.feed import UNLABELLED
from stgraph.training.folder import RunFolder, write_json
from stgraph.training.loop import Trainer
from stgraph.training.metrics import accuracy, confusion
from stgraph.training.serving import fit_temperature, least_activity
from stgraph.viz.findings import examine
from stgraph.viz.report import write_report


def conclude(trainer: Trainer, selection: Selection, folder: RunFolder) -> None:
    """Test the last model. `result.json` comes last, and marks the run as finished."""
    config, fabric, model = trainer.config, trainer.fabric, trainer.model.eval()
    if fabric.world_size > 1:
        for buffer in model.buffers():
            torch.distributed.broadcast(buffer, 0)
    records, splits = selection.store.records, selection.splits

    def test(clips: Indices) -> tuple[torch.Tensor, dict[str, Any]]:
        scores = _score(trainer, clips)
        seen = np.isin(records["digest"][clips], model.trained_on.numpy())
        return scores, accuracy(scores.numpy(), records["label"][clips], seen)

    scores, figures = test(splits.test)
    result = Result(figures, plugin=config.plugin, preset=config.preset, seed=config.seed)
    if len(splits.validation):
        checked, checks = test(splits.validation)
        labels = torch.from_numpy(records["label"][splits.validation]).long()
        result["temperature"] = fit_temperature(checked, labels)
        result.update(validation_top1=checks["top1"], validation_clips=len(labels))
    if model.decoder is not None:
        result["prediction"] = _prediction_errors(trainer, splits.test)
    result.update(
        trained_on_unknown_clips=not model.provenance_known,
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        seconds=trainer.seconds,
        dataset=config.dataset["name"],
        **selection.summary(),
    )
    if fabric.is_global_zero:
        serving = _serving(trainer, selection, result.get("temperature", 1.0))
        model.spec = msgspec.structs.replace(model.spec, serving=serving)
        save_model(model, folder.weights)
        _report(trainer, selection, result, scores.numpy(), folder.report)
        write_json(folder.result, result)


def _serving(trainer: Trainer, selection: Selection, temperature: float) -> Serving:
    store, data = selection.store, trainer.config.data
    labelled = selection.clips[selection.labels != UNLABELLED]
    rates = store.records["fps"][labelled]
    rates = np.where(
        rates > 0, rates, np.median(rates[rates > 0]) if rates.any() else Serving().fps
    )
    classes = len(trainer.model.classes)
    return Serving(
        temperature=temperature,
        fps=float(np.median(rates)),
        clip_seconds=float(np.median(store.extents["frames"][labelled].clip(2) / rates)),
        least_activity=least_activity(
            trainer.feed.sampler, selection.clips, selection.labels, classes
        ),
        up=store.contents.up,
        up_stated=data.up is not None,
        third=data.third,
    )


def _report(
    trainer: Trainer, selection: Selection, result: Result, scores: NDArray[np.float32], path: Path
) -> None:
    config, model, store, clips = (
        trainer.config,
        trainer.model,
        selection.store,
        selection.splits.test,
    )
    labels, names = store.records["label"][clips], [store.names[clip] for clip in clips]
    loss = default_registry().build("loss", config.loss) if config.loss else None
    write_report(
        path,
        f"{config.plugin} on {config.data_name}{' (synthetic)' * result.synthetic}",
        [*result.describe(), *selection.describe(config)],
        trainer.state.history,
        model.classes,
        confusion(scores, labels),
        examine(model, loss, trainer.feed.sampler, clips, names, labels, scores),
    )


def _score(trainer: Trainer, clips: Indices) -> torch.Tensor:
    """Each rank scores every nth clip, so that each is counted once."""
    fabric = trainer.fabric
    mine = slice(fabric.global_rank, None, fabric.world_size)
    scores = torch.zeros(len(clips), len(trainer.model.classes))
    scores[mine] = score_clips(freeze(trainer.model), trainer.feed.sampler, clips[mine])
    total: Any = fabric.all_reduce(scores, reduce_op="sum")
    return torch.as_tensor(total).cpu()


def _prediction_errors(trainer: Trainer, clips: Indices) -> dict[str, Any] | None:
    fabric, model = trainer.fabric, trainer.model
    assert model.decoder is not None
    sums = pretext_sums(model, trainer.feed.sampler, clips[fabric.global_rank :: fabric.world_size])
    total: Any = fabric.all_reduce(sums, reduce_op="sum")
    error, baseline, targets = total.tolist()
    if not targets:
        return None
    name = model.decoder.baseline
    return {"error": error / targets, "baseline_error": baseline / targets, "baseline": name}
