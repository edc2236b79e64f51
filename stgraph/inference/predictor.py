"""A model with its preprocessing: from clips to scores."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stgraph.data import Poses, ReadOptions
from stgraph.data.activity import activity
from stgraph.data.packed import PackedClips
from stgraph.data.prepare import Prepared, Preparer
from stgraph.data.sampler import Sampler
from stgraph.errors import StgraphError
from stgraph.memory import reuse_freed_memory
from stgraph.nn import Model
from stgraph.nn.frozen import freeze
from stgraph.skeleton import Clip
from stgraph.skeleton.clip import Floats
from stgraph.training.devices import choose_device
from stgraph.training.evaluation import batch_size


class Answer(msgspec.Struct, frozen=True):
    """`label` is None where there is no one to label. `top` holds the five best classes."""

    label: str | None = None
    score: float | None = None
    top: dict[str, float] = {}


class Scored(NamedTuple):
    scores: Floats  # [classes]
    activity: float


class FrameScores(NamedTuple):
    """Logits [persons, frames, classes] of the main people, and their weights [persons, frames].

    A weight is 0 where that person is absent.
    """

    logits: Floats
    weights: Floats

    def vote(self) -> int:
        """The class with the highest summed score."""
        return int((self.logits * self.weights[..., None]).sum((0, 1)).argmax())


class Predictor:
    """Labels clips of any length, layout and number of people, as the training run would."""

    def __init__(self, model: Model, device: str | None = None) -> None:
        if model.spec.padded and not model.spec.input.profile:
            raise StgraphError(
                "These weights do not record their preprocessing: load with a profile."
            )
        reuse_freed_memory()
        self.device = choose_device(device or "auto")
        self.model, self.spec = freeze(model).to(self.device), model.spec
        self.prepare = Preparer(model.spec.input, model.spec.form)

    def __call__(self, clip: Clip) -> Answer:
        return self.predict([clip])[0]

    def read_options(self, options: ReadOptions, tracked: bool = False) -> ReadOptions:
        """Files that do not say what they hold are taken to be like the training clips."""
        return msgspec.structs.replace(
            options,
            as_listed=self.prepare.as_listed and not tracked,
            likely=self.spec.form.layout,
            third=options.third or self.spec.serving.third,
            up=options.up or (self.spec.serving.up if self.spec.serving.up_stated else None),
        )

    def predict(self, clips: Sequence[Clip]) -> list[Answer]:
        """An answer for each clip. None depends on the others."""
        return self.answers([self.prepare(clip) for clip in clips])

    def answers(self, prepared: Sequence[Prepared | None]) -> list[Answer]:
        return [self.answer(found and found.scores) for found in self.score(prepared)]

    def per_person(self, clip: Clip) -> dict[int, Answer]:
        """An answer for each tracked person on their own, by track id."""
        persons = np.flatnonzero(clip.valid.any((1, 2))).tolist()
        answers = self.predict([clip.select([person]) for person in persons])
        return {clip.track_id(person): a for person, a in zip(persons, answers, strict=True)}

    def answer(self, scores: Floats | None) -> Answer:
        if scores is None:
            return Answer()
        top = {
            self.spec.classes[i]: float(scores[i]) for i in np.argsort(-scores, kind="stable")[:5]
        }
        return Answer(*next(iter(top.items())), top)

    @torch.inference_mode()
    def score(self, prepared: Sequence[Prepared | None]) -> list[Scored | None]:
        """Calibrated probabilities, or None for a clip with nobody in it."""
        found: list[Scored] = []
        for sampler, poses in self._batches([clip for clip in prepared if clip]):
            logits = self.model(self.model.graph_of(poses, self.spec.input.persons))
            scores = (logits / self.spec.serving.temperature).softmax(1).cpu().numpy()
            found += map(Scored, scores, activity(poses, sampler.topology).tolist())
        remaining = iter(found)
        return [next(remaining) if clip else None for clip in prepared]

    @torch.inference_mode()
    def movement(self, prepared: Sequence[Prepared | None]) -> list[float]:
        """Each clip's activity alone, without running the model."""
        batches = self._batches([clip for clip in prepared if clip])
        found = (
            value
            for sampler, poses in batches
            for value in activity(poses, sampler.topology).tolist()
        )
        return [next(found) if clip else 0.0 for clip in prepared]

    def is_active(self, scored: Scored) -> bool:
        """Whether there is enough movement for the best class to be meant."""
        return scored.activity >= self.spec.serving.activity_bar(int(scored.scores.argmax()))

    @torch.inference_mode()
    def embed(self, clips: Sequence[Clip]) -> Floats:
        """What the classifier sees, [clips, features]. A clip with nobody in it is all NaN."""
        prepared = [self.prepare(clip) for clip in clips]
        encoder = self.model.encoder
        vectors = np.full(
            (len(clips), encoder.num_scales * encoder.out_channels), np.nan, np.float32
        )
        rows = iter(np.flatnonzero([clip is not None for clip in prepared]))
        for _, poses in self._batches([clip for clip in prepared if clip]):
            batch = self.model.embed(self.model.graph_of(poses, self.spec.input.persons))
            vectors[list(islice(rows, len(batch)))] = batch.cpu().numpy()
        return vectors

    @torch.inference_mode()
    def per_frame(self, clip: Clip) -> FrameScores:
        """The classifier applied before pooling, for each frame of the clip."""
        classes = len(self.spec.classes)
        if (prepared := self.prepare(clip)) is None:
            return FrameScores(
                np.zeros((0, clip.frames, classes), np.float32),
                np.zeros((0, clip.frames), np.float32),
            )
        sampler, poses = next(self._batches([prepared]))
        graph = poses.graph(sampler.topology)
        logits, counts = (value[: len(graph.track_ids)] for value in self.model.score_steps(graph))
        at, length = sampler.positions(np.arange(1))
        frames = (np.arange(clip.frames) - prepared.first) / prepared.step  # In the prepared clip.
        inside = (frames >= 0) & (frames <= len(prepared.table) - 1)
        step = _nearest(at[0, : int(length)], frames) // self.model.encoder.stride
        there = prepared.table[frames.clip(0, len(prepared.table) - 1).astype(int)].T > 0
        there = there[graph.track_ids.cpu().numpy()] & inside
        # Each step's weight is shared among its frames, so that the vote is the clip's own score.
        sharers = np.stack([np.bincount(step, row, counts.shape[1]) for row in there]).clip(1)
        weights = there * (counts.cpu().numpy() / sharers)[:, step]
        return FrameScores(logits.cpu().numpy()[:, step], weights.astype(np.float32))

    def _batches(self, prepared: Sequence[Prepared]) -> Iterator[tuple[Sampler, Poses]]:
        size = batch_size(self.spec.input, self.spec.form, self.device)
        for start in range(0, len(prepared), size):
            clips = PackedClips.of(prepared[start : start + size])
            sampler = Sampler(clips, self.spec.input, self.device)
            yield sampler, sampler.poses(np.arange(len(clips)))


def _nearest(positions: Tensor, frames: NDArray[np.float64]) -> NDArray[np.int64]:
    """For each frame, the index of the first of the nearest positions."""
    values, first = np.unique(positions.numpy(), return_index=True)
    return np.asarray(first[np.searchsorted((values[1:] + values[:-1]) / 2, frames)])
