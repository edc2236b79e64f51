"""The end of a run: its weights, its test figures and its report."""

from typing import Any

import numpy as np
import torch

from stgraph.api.result import Result
from stgraph.api.selection import Selection
from stgraph.data.splits import Indices
from stgraph.nn.frozen import freeze
from stgraph.nn.weights import save_model
from stgraph.training.evaluation import pretext_sums, score_clips
from stgraph.training.folder import RunFolder, write_json
from stgraph.training.loop import Trainer
from stgraph.training.metrics import accuracy, confusion
from stgraph.viz.report import write_report


def conclude(trainer: Trainer, selection: Selection, folder: RunFolder) -> None:
    """Test the last model. `result.json` comes last, and marks the run as finished."""
    config, fabric, model = trainer.config, trainer.fabric, trainer.model.eval()
    if fabric.world_size > 1:
        for buffer in model.buffers():
            torch.distributed.broadcast(buffer, 0)
    if fabric.is_global_zero:
        save_model(model, folder.weights)
    records, splits = selection.store.records, selection.splits

    def test(clips: Indices) -> tuple[torch.Tensor, dict[str, Any]]:
        scores = _score(trainer, clips)
        seen = np.isin(records["digest"][clips], model.trained_on.numpy())
        return scores, accuracy(scores.numpy(), records["label"][clips], seen)

    scores, figures = test(splits.test)
    result = Result(figures, plugin=config.plugin, preset=config.preset, seed=config.seed)
    if len(splits.validation):
        result["validation_top1"] = test(splits.validation)[1]["top1"]
        result["validation_clips"] = len(splits.validation)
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
        counts = confusion(scores.numpy(), records["label"][splits.test])
        lines = [*result.describe(), *selection.describe(config)]
        title = f"{config.plugin} on {config.dataset['name']}{' (synthetic)' * result.synthetic}"
        write_report(folder.report, title, lines, trainer.state.history, model.classes, counts)
        write_json(folder.result, result)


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
