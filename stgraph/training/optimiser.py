"""A stage's optimiser and its learning-rate schedule."""

import math

import torch
from torch import nn

from stgraph.errors import StgraphError
from stgraph.training.settings import StageSettings
from stgraph.training.stage import Stage


def select_trained(stage: Stage) -> None:
    """Put the modules that the stage trains in training mode, and hold the rest still."""
    modules = dict(stage.model.named_children())
    if absent := set(stage.trains) - modules.keys():
        raise StgraphError(f"The stage trains a {min(absent)}, but the model has none.")
    stage.train()
    for name, module in modules.items():
        module.train(name in stage.trains).requires_grad_(name in stage.trains)


def build_optimiser(stage: nn.Module, settings: StageSettings) -> torch.optim.Optimizer:
    """Parameters that a module lists in its `no_weight_decay` are not decayed.

    With AdamW, biases and normalisation gains are not either.
    """
    decayed: list[nn.Parameter] = []
    exempt: list[nn.Parameter] = []
    for module in stage.modules():
        for name, parameter in module.named_parameters(recurse=False):
            if parameter.requires_grad:
                small = settings.optimiser == "adamw" and (parameter.ndim < 2 or name == "bias")
                listed = name in getattr(module, "no_weight_decay", ())
                (exempt if small or listed else decayed).append(parameter)
    groups = [
        {"params": list(dict.fromkeys(decayed)), "weight_decay": settings.weight_decay},
        {"params": list(dict.fromkeys(exempt)), "weight_decay": 0.0},
    ]
    if settings.optimiser == "sgd":
        return torch.optim.SGD(groups, settings.lr, settings.momentum, nesterov=True, fused=True)
    return torch.optim.AdamW(groups, settings.lr, (settings.momentum, 0.99), fused=True)


def learning_rate(settings: StageSettings, step: int, steps_an_epoch: int) -> float:
    total = settings.epochs * steps_an_epoch
    rate = settings.lr * min(1, (step + 1) / max(settings.warmup * total, 1))
    if settings.schedule == "cosine":
        return rate * (1 + math.cos(math.pi * step / total)) / 2
    epoch = step // steps_an_epoch
    drops = sum(epoch >= max(round(share * settings.epochs), 1) for share in settings.milestones)
    return rate * 0.1**drops


def clip_gradients(stage: Stage, settings: StageSettings) -> None:
    for name, limit in settings.max_norm.items():
        if name in stage.trains:
            nn.utils.clip_grad_norm_(stage.model.get_submodule(name).parameters(), limit)
