"""Which clips train, which test, and which keep their labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stgraph.data.dataset import LeftOut
from stgraph.data.settings import DataSettings
from stgraph.data.store import SPLITS, Store
from stgraph.errors import StgraphError

Indices = NDArray[np.int64]
_TIES = {"group": "subject", "recording": "recording", "digest": "identical clips"}


@dataclass(frozen=True)
class Splits:
    """Indices into a store."""

    train: Indices
    validation: Indices
    test: Indices
    unlabelled: Indices
    withheld: Indices  # Unlabelled clips that are tied to a held-out one, and so are not used.
    grouped_by: list[str] | None  # None where the dataset came split.

    def withheld_entries(self, store: Store) -> list[LeftOut]:
        reason = "it is a copy of a held-out clip, or from the same recording or subject"
        return [LeftOut(store.names[clip], "unlabelled", reason) for clip in self.withheld]


def make_splits(store: Store, settings: DataSettings) -> Splits:
    """Keep the dataset's own split, and divide the clips that it leaves open.

    Those are dealt to folds with like shares of each class, and one fold is the test split.
    Clips of one subject or recording, and identical clips, stay together. No run's seed matters.
    """
    records, labels = store.records, store.records["label"]
    train, validation, test, unlabelled, undecided = map(store.indices, SPLITS)
    if settings.resplit:
        undecided = np.sort(np.concatenate([train, validation, test, undecided]))
        train = validation = test = undecided[:0]
    if not (len(undecided) or len(unlabelled) or settings.validation):
        return Splits(train, validation, test, unlabelled, unlabelled, None)
    tied, grouped_by = tie_clips(records), None
    if len(undecided):
        grouped_by = [name for field, name in _TIES.items() if _ties_any(records[undecided], field)]
        held = np.isin(tied[undecided], tied[test])
        if not len(test):
            held = deal(tied[undecided], labels[undecided], settings.folds) == settings.fold
        train, test = np.union1d(train, undecided[~held]), np.union1d(test, undecided[held])
    if settings.validation and not len(validation):
        held = deal(tied[train], labels[train], round(1 / settings.validation)) == 0
        train, validation = train[~held], train[held]
    leaking = np.isin(tied[unlabelled], tied[np.concatenate([test, validation])])
    return Splits(train, validation, test, unlabelled[~leaking], unlabelled[leaking], grouped_by)


def tie_clips(records: NDArray[np.void]) -> Indices:
    """One number for all the clips that are linked by subject, recording or equal content."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = []
    for field in _TIES:
        known = _known(records, field)
        _, first, inverse = np.unique(records[field][known], return_index=True, return_inverse=True)
        links.append(np.stack([known, known[first[inverse]]]))
    pairs = np.concatenate(links, 1)
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(records),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def deal(groups: Indices, labels: Indices, folds: int) -> Indices:
    """A fold for each clip: whole groups, largest first, go where their classes are scarcest."""
    distinct, group = np.unique(groups, return_inverse=True)
    if len(distinct) < 2:
        raise StgraphError(
            "The clips cannot be split: they are all of one subject or recording, or identical. "
            "Add more, or say which are for training and which for testing."
        )
    members = np.split(labels[np.argsort(group, kind="stable")], np.bincount(group).cumsum()[:-1])
    totals = np.bincount(labels)
    shares = np.zeros((folds, len(totals)))
    sizes = np.zeros(folds)
    fold_of = np.empty(len(distinct), np.int64)
    shuffled = np.random.RandomState(0).permutation(len(distinct))
    for index in sorted(shuffled, key=lambda index: -len(members[index])):
        held = members[index]
        fold_of[index] = fold = np.lexsort((sizes, shares[:, held].sum(1).round(9)))[0]
        np.add.at(shares[fold], held, 1 / totals[held])
        sizes[fold] += len(held)
    # A class with a single group would be missing from training whenever its fold is held out.
    groups_of_class = np.bincount(np.unique(np.stack([labels, group]), axis=1)[0])
    if not np.isin(group, sole := group[groups_of_class[labels] == 1]).all():
        fold_of[sole] = -1
    return fold_of[group]


def draw_labelled(labels: Indices, fraction: float, seed: int) -> NDArray[np.bool_]:
    """Keep round(fraction x size) of each class, and at least one.

    For one seed, a smaller fraction keeps a subset of what a larger one keeps.
    """
    priority = np.random.RandomState(seed).permutation(len(labels))
    order = np.lexsort((priority, labels))
    rank = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    quota = np.maximum(np.round(fraction * np.bincount(labels)), 1)
    kept = np.empty(len(labels), bool)
    kept[order] = rank < quota[labels[order]]
    return kept


def _known(records: NDArray[np.void], field: str) -> Indices:
    return np.arange(len(records)) if field == "digest" else np.flatnonzero(records[field] >= 0)


def _ties_any(records: NDArray[np.void], field: str) -> bool:
    values = records[field][_known(records, field)]
    return len(np.unique(values)) < len(values) or (field == "group" and len(values) > 0)
