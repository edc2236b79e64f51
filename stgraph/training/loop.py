"""The training loop: stages in turn, with checkpoints from which it resumes exactly."""

import copy
import time
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor

from stgraph.errors import StgraphError, unknown
from stgraph.nn import Model
from stgraph.plugin import default_registry
from stgraph.terminal import duration, progress_bar, say
from stgraph.training.checkpoint import Checkpoint
from stgraph.training.compiling import can_compile, compile_model, release_model
from stgraph.training.feed import UNLABELLED, Feed
from stgraph.training.folder import RunFolder
from stgraph.training.optimiser import (
    build_optimiser,
    clip_gradients,
    learning_rate,
    select_trained,
)
from stgraph.training.seeding import seed_layers, stream
from stgraph.training.settings import Config
from stgraph.training.signals import Stopped, deferred_signals
from stgraph.training.stage import Stage, StageSpec, Step
from stgraph.training.tensorboard import epoch_logger

# Reading a loss makes the host wait for a GPU, and ranks for each other, so it is done seldom.
_STEPS_BETWEEN_CHECKS = 20
_STEPS_WORTH_COMPILING = 10_000


class Trainer:
    def __init__(
        self, config: Config, model: Model, feed: Feed, fabric: Fabric, started: float
    ) -> None:
        self.config, self.model, self.feed, self.fabric = config, model, feed, fabric
        self.stages = [(name, stage) for name, stage in config.stages.items() if stage.epochs]
        self.state = Checkpoint()
        self._started = started
        self._saved = time.monotonic()

    @property
    def seconds(self) -> float:
        """Time spent on this run, in this process and in those before it."""
        return time.monotonic() - self._started

    def rehearse(self) -> None:
        """Take each stage's step on a copy, so that parts that do not fit fail before training."""
        for name, settings in self.stages:
            stage = self._build(name, copy.deepcopy(self.model))
            if strange := settings.max_norm.keys() - {"encoder", "classifier", "decoder"}:
                raise unknown("module in max_norm", min(strange), stage.trains)
            step = Step(self.feed, self.feed.pool(stage.pool)[:2], stream("rehearsal"), 9, 10)
            stage.before_step(step)
            with torch.no_grad():
                stage(step)

    def fit(self, folder: RunFolder) -> None:
        if folder.checkpoint.exists():
            self.state = Checkpoint.load(folder.checkpoint)
            self._started -= self.state.seconds
            say(f"Resuming {self.stages[self.state.stage][0]} after step {self.state.step}.")
        if self._compiles():
            say("Compiling: the first steps of each stage are slow (--set runtime.compile=false).")
            compile_model(self.model)
        with deferred_signals() as signals:
            for index in range(self.state.stage, len(self.stages)):
                if index > self.state.stage:
                    self.state = Checkpoint(stage=index, history=self.state.history)
                self._fit_stage(folder, signals)
        if signals:  # It came after the last step, which is saved.
            raise Stopped(128 + signals[0])
        release_model(self.model)

    def _compiles(self) -> bool:
        if (asked := self.config.runtime.compile) is not None:
            return asked
        steps = sum(s.epochs * self.feed.epoch_shape("labelled", s, 1)[0] for _, s in self.stages)
        return (
            self.fabric.device.type == "cuda" and steps >= _STEPS_WORTH_COMPILING and can_compile()
        )

    def _build(self, name: str, model: Model) -> Stage:
        config, registry, labels = self.config, default_registry(), self.feed.labels
        seed_layers(self.fabric.device, config.seed, "stage", name)
        counts = np.bincount(labels[labels != UNLABELLED], minlength=len(model.classes))
        loss = registry.build("loss", config.loss) if config.loss else None
        spec = StageSpec(model, loss, torch.from_numpy(counts))
        stage: Stage = registry.build("stage", config.stages[name].method, spec)
        select_trained(stage.to(self.fabric.device))
        return stage

    def _fit_stage(self, folder: RunFolder, signals: list[int]) -> None:
        state, fabric, seed = self.state, self.fabric, self.config.seed
        name, settings = self.stages[state.stage]
        stage = self._build(name, self.model)
        optimiser = build_optimiser(stage, settings)
        if state.stage_state:
            stage.load_state_dict(state.stage_state)
            optimiser.load_state_dict(state.optimiser_state)
        wrapped = fabric.setup_module(stage, move_to_device=False)
        rank, ranks = fabric.global_rank, fabric.world_size
        steps, size = self.feed.epoch_shape(stage.pool, settings, ranks)
        total, order = settings.epochs * steps, None
        interval = 1 if fabric.device.type == "cpu" else _STEPS_BETWEEN_CHECKS
        began, first_step = time.monotonic(), state.step
        self._save(folder, stage, optimiser)
        board = folder.path / "tensorboard" / name if fabric.is_global_zero else None
        with progress_bar(name, total, state.step) as bar, epoch_logger(board) as log:
            while state.step < total:
                epoch, index = divmod(state.step, steps)
                if order is None or index == 0:
                    order = self.feed.epoch(stage.pool, settings, ranks, stream(seed, name, epoch))
                place = (seed, name, epoch, index, rank)
                seed_layers(fabric.device, *place, "layers")
                step = Step(self.feed, order[index, rank::ranks], stream(*place), state.step, total)
                rate = learning_rate(settings, state.step, steps)
                for group in optimiser.param_groups:
                    group["lr"] = rate
                if self.model.round_persons:
                    torch.compiler.cudagraph_mark_step_begin()
                stage.before_step(step)
                values = wrapped(step)
                share = len(step) * ranks / size  # Ranks may differ by a clip.
                fabric.backward(values["loss"] * share)
                clip_gradients(stage, settings)
                optimiser.step()
                optimiser.zero_grad()
                stage.after_step(step)
                for key, value in values.items():
                    state.sums[key] = value.detach().float() * share + state.sums.get(key, 0)
                state.step += 1
                bar.advance()
                if index + 1 == steps:
                    pace = (time.monotonic() - began) / (state.step - first_step)
                    self._end_epoch(epoch, steps, rate, pace * (total - state.step))
                    log(state.history[-1])
                if index + 1 == steps or state.step % interval == 0:
                    self._attend(folder, stage, optimiser, signals, due=index + 1 == steps)
        stage.finish()

    def _end_epoch(self, epoch: int, steps: int, rate: float, seconds_left: float) -> None:
        name, settings = self.stages[self.state.stage]
        means = {key: value / steps for key, value in self._checked_sums().items()}
        line = {"stage": name, "epoch": epoch + 1, **means, "lr": rate, "seconds": self.seconds}
        self.state.history.append(line)
        self.state.sums = {}
        figures = "  ".join(f"{key} {value:.4g}" for key, value in means.items())
        say(f"{name} {epoch + 1}/{settings.epochs}  {figures}  {duration(seconds_left)} left")

    def _attend(
        self,
        folder: RunFolder,
        stage: Stage,
        optimiser: torch.optim.Optimizer,
        signals: list[int],
        due: bool,
    ) -> None:
        """Stop on a bad loss; save when that is due or asked for. All ranks decide alike."""
        self._checked_sums()
        overdue = time.monotonic() - self._saved >= self.config.runtime.checkpoint_seconds
        votes = torch.tensor([max(signals, default=0), due or overdue], device=self.fabric.device)
        signal, save = self.fabric.all_gather(votes).view(-1, 2).amax(0).tolist()  # type: ignore[union-attr]
        if signal or save:
            self._save(folder, stage, optimiser)
        if signal:
            say(f"Stopped, and saved to {folder.path}. Add --resume to the same command to go on.")
            raise Stopped(128 + signal)

    def _checked_sums(self) -> dict[str, float]:
        """The epoch's sums so far, averaged over the ranks."""
        if not (sums := self.state.sums):
            return {}
        reduced: Any = self.fabric.all_reduce(torch.stack(list(sums.values())))
        means = dict(zip(sums, reduced.tolist(), strict=True))
        if not np.isfinite(means["loss"]):
            bad = [f"{key} is {value}" for key, value in means.items() if not np.isfinite(value)]
            raise self._diverged(f"The loss is not finite ({', '.join(bad)})")
        return means

    def _save(self, folder: RunFolder, stage: Stage, optimiser: torch.optim.Optimizer) -> None:
        state = self.state
        state.stage_state, state.optimiser_state = stage.state_dict(), optimiser.state_dict()
        if (broken := _first_not_finite(state.stage_state)) is not None:
            raise self._diverged(f"The weights are not finite ({broken})")
        state.seconds, self._saved = self.seconds, time.monotonic()
        if self.fabric.is_global_zero:
            state.save(folder.checkpoint)
            folder.write_metrics(state.history)

    def _diverged(self, what: str) -> StgraphError:
        name, settings = self.stages[self.state.stage]
        return StgraphError(
            f"{what} in stage {name!r} by step {self.state.step}. The clips are finite, so either "
            f"the learning rate of {settings.lr:g} is too high (--set stages.{name}.lr=...) or a "
            "component overflowed. The last good checkpoint is kept."
        )


def _first_not_finite(tensors: dict[str, Tensor]) -> str | None:
    floats = {name: value for name, value in tensors.items() if value.is_floating_point()}
    finite = torch.stack([value.isfinite().all() for value in floats.values()]).tolist()
    return next((name for name, good in zip(floats, finite, strict=True) if not good), None)
