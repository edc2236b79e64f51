"""Better guesses for many clips together than a classifier makes for each alone."""

import torch
from torch import Tensor
from torch.nn import functional

_DIRECTIONS = 64  # Of the embeddings, by which clips are compared.
_ROWS_AT_ONCE = 1024
_ONE_SIDED = 0.15  # The weight of a neighbour that does not have this clip as its own.
_FROM_NEIGHBOURS = 0.8
_SHARPNESS = 2
_ROUNDS = 15


def spread_scores(scores: Tensor, embeddings: Tensor, labels: Tensor, neighbours: int) -> Tensor:
    """Label propagation: each clip leans towards the most similar ones, and a label holds.

    Shapes:
        scores, and the result: [clips, classes], probabilities
        embeddings: [clips, features]; labels: [clips], -1 for none
    """
    nearest = _nearest(embeddings, min(neighbours, len(scores) - 1))
    own = torch.arange(len(scores), device=scores.device)[:, None, None]
    weights = torch.where((nearest[nearest] == own).any(2), 1, _ONE_SIDED)
    weights, spread = functional.normalize(weights, 1)[..., None], _anchored(scores, labels)
    for _ in range(_ROUNDS if nearest.numel() else 0):
        around = (spread[nearest] * weights).sum(1)
        spread = _anchored(scores.lerp(around, _FROM_NEIGHBOURS), labels)
    return spread


def balance_scores(scores: Tensor, labels: Tensor, shares: Tensor, reach: float) -> Tensor:
    """Sharpened scores, moved towards giving each class its share [classes] of the clips.

    A class's logit moves by `reach` at most. That settles doubtful clips and leaves the sure ones,
    since unlabelled clips need not have the shares of the labelled.
    """
    logits, shift = _SHARPNESS * (scores + 1e-6).log(), torch.zeros_like(shares)
    for _ in range(_ROUNDS):
        given = _anchored((logits + shift).softmax(1), labels).mean(0)
        shift = (shift + (shares / given.clamp(min=1e-12)).log()).clamp(-reach, reach)
    return _anchored((logits + shift).softmax(1), labels)


def _nearest(embeddings: Tensor, count: int) -> Tensor:
    """Each clip's most similar others: [clips, count]."""
    centred = (embeddings - embeddings.mean(0)).nan_to_num()
    directions, sizes, _ = torch.linalg.svd(centred, full_matrices=False)
    # Half whitened, so that what tells clips of one class apart counts too.
    points = functional.normalize((directions * sizes.sqrt())[:, :_DIRECTIONS])
    found = []
    for index, rows in enumerate(points.split(_ROWS_AT_ONCE)):
        similarity = rows @ points.T
        similarity.diagonal(index * _ROWS_AT_ONCE).fill_(-torch.inf)
        found.append(similarity.topk(count).indices)
    return torch.cat(found)


def _anchored(scores: Tensor, labels: Tensor) -> Tensor:
    known = labels[:, None] == torch.arange(scores.shape[1], device=scores.device)
    return torch.where(labels[:, None] < 0, scores, known.to(scores))
