"""What a trained model has to show in its report."""

from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from stgraph.data import Poses
from stgraph.data.sampler import Sampler
from stgraph.data.splits import Indices
from stgraph.nn import Heatmap, Loss, Model
from stgraph.skeleton import Clip
from stgraph.training.evaluation import batch_size
from stgraph.training.pretext import attempt_pretext
from stgraph.training.seeding import stream
from stgraph.viz.animation import animate

_MISTAKES, _FORECASTS = 6, 3
_SIZE = 190
_FPS = 12.0


@dataclass
class Findings:
    """Animations are GIFs, each with its caption."""

    mistakes: list[tuple[bytes, str]] = field(default_factory=list)
    forecasts: list[tuple[bytes, str]] = field(default_factory=list)
    mined: dict[str, float] = field(default_factory=dict)  # How often each joint's error counted.
    heatmaps: list[Heatmap] = field(default_factory=list)


def examine(
    model: Model,
    loss: Loss | None,
    sampler: Sampler,
    clips: Indices,
    names: list[str],
    labels: Indices,
    scores: NDArray[np.float32],
) -> Findings:
    """`names`, `labels` and `scores` go with the test `clips`."""
    findings, guesses = Findings(), scores.argmax(1)
    wrong = np.flatnonzero(guesses != labels)
    for index in wrong[np.argsort(-scores.max(1)[wrong], kind="stable")][:_MISTAKES]:
        guess, truth = model.classes[guesses[index]], model.classes[labels[index]]
        caption = f"{names[index]}: {truth}, taken for {guess} ({scores[index].max():.0%})"
        findings.mistakes.append((_gif(sampler, sampler.poses(clips[[index]]), 0), caption))
    count = min(len(clips), 2 * batch_size(sampler.spec, sampler.clips.form, torch.device("cpu")))
    sample = np.linspace(0, len(clips) - 1, count).astype(np.int64)
    with torch.no_grad():
        graph = sampler.poses(clips[sample]).graph(sampler.topology)
        if not model.encoder.takes_hetero_data:
            findings.heatmaps = model.encoder.explain(model.prepare_input(model.lower(graph)))
    if model.decoder is not None and loss is not None:
        _examine_decoder(findings, model, loss, sampler, clips[sample], [names[i] for i in sample])
    return findings


def _examine_decoder(
    findings: Findings, model: Model, loss: Loss, sampler: Sampler, clips: Indices, names: list[str]
) -> None:
    assert model.decoder is not None
    horizon = model.decoder.horizon
    poses = sampler.poses(clips, stop=0.6, horizon=horizon)  # Mid-action, where there is motion.
    with torch.no_grad():
        attempt = attempt_pretext(model, poses, stream("report"))
    # Whatever the loss, the errors that it mined are those with a gradient.
    errors = attempt.errors.clone().requires_grad_()
    with torch.enable_grad():
        counted = torch.autograd.grad(loss(errors, attempt.valid), errors)[0] != 0
    shares = counted.sum((0, 1)) / attempt.valid.sum((0, 1)).clamp(min=1)
    findings.mined = dict(zip(model.spec.form.layout.joints, shares.tolist(), strict=True))
    usable = attempt.valid.any(2).any(1).nonzero()[:, 0].tolist() if horizon else []
    for person in usable[:: max(len(usable) // _FORECASTS, 1)][:_FORECASTS]:
        clip, slot = (int(index[person]) for index in attempt.persons)
        length = int(poses.length[clip])
        frames = [*range(max(length - 6, 0), length), *range(-horizon, 0)]
        points = poses.points[clip, slot, frames].repeat(2, 1, 1, 1)
        valid = poses.valid[clip, slot, frames].repeat(2, 1, 1)
        points[1, -horizon:], valid[1, -horizon:] = attempt.values[person], attempt.valid[person]
        points[1, ..., 0] += 1.5 * float(points[0][valid[0]].std(0).max()) + 0.5 * float(
            points[0][valid[0]].std(0)[0]
        )
        pair = Poses(points[None], None, valid[None], poses.length.new_tensor([len(frames)]))
        findings.forecasts.append((_gif(sampler, pair, 0, fps=5), names[clip]))


def _gif(sampler: Sampler, poses: Poses, index: int, fps: float = _FPS) -> bytes:
    frames = slice(None, int(poses.length[index]), max(int(poses.length[index]) // 24, 1))
    points, valid = (value[index, :, frames].cpu().numpy() for value in (poses.points, poses.valid))
    clip = Clip(points, sampler.clips.form.layout, valid.astype(np.float32), fps=fps)
    return animate(clip, size=_SIZE)
