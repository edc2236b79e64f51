"""Running a trained model over held-out clips."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from stgraph.data import Form, InputSpec
from stgraph.data.sampler import Sampler
from stgraph.data.splits import Indices
from stgraph.nn import Model
from stgraph.terminal import progress_bar
from stgraph.training.pretext import attempt_pretext
from stgraph.training.seeding import stream

# Joint-frames in a batch: a CPU is fastest while activations stay in its cache.
_BATCH_SIZE = {"cpu": 16_000, "cuda": 1_000_000}
_VIEW_SHARE = 0.85


def views(count: int) -> list[tuple[float | None, float | None]]:
    """The clip as prediction sees it, then windows that slide from its start to its end."""
    starts = np.linspace(0, 1 - _VIEW_SHARE, count - 1)
    return [(None, None), *((start, min(start + _VIEW_SHARE, 1)) for start in starts.tolist())]


@torch.no_grad()
def score_clips(model: Model, sampler: Sampler, clips: Indices, count: int = 1) -> Tensor:
    """Class probabilities [clips, classes] on the CPU, averaged over `count` views of each."""
    scores = [torch.empty(0, len(model.classes))]
    with progress_bar("Scoring", len(clips)) as bar:
        for batch in _batches(sampler, clips):
            graphs = (
                model.graph_of(sampler.poses(batch, *view), sampler.spec.persons)
                for view in views(count)
            )
            scores.append(torch.stack([model(graph).softmax(1) for graph in graphs]).mean(0).cpu())
            bar.advance(len(batch))
    return torch.cat(scores)


@torch.no_grad()
def pretext_sums(model: Model, sampler: Sampler, clips: Indices) -> Tensor:
    """Over all targets: the decoder's summed distance, its baseline's, and their count."""
    assert model.decoder is not None
    sums = torch.zeros(3, dtype=torch.double, device=sampler.device)
    for batch in _batches(sampler, clips):
        poses = sampler.poses(batch, horizon=model.decoder.horizon)
        *_, errors, baseline, valid = attempt_pretext(model, poses, stream("pretext", batch[0]))
        sums += torch.stack([errors.sqrt().sum(), baseline.sqrt().sum(), valid.sum()])
    return sums


def batch_size(spec: InputSpec, form: Form, device: torch.device) -> int:
    return max(1, _BATCH_SIZE[device.type] // (spec.frames * form.layout.num_joints))


def _batches(sampler: Sampler, clips: Indices) -> Iterator[Indices]:
    size = batch_size(sampler.spec, sampler.clips.form, sampler.device)
    return (clips[start : start + size] for start in range(0, len(clips), size))
