"""The clips of one run: its splits, its labelled subset, and what it says about them."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from stgraph.api.datasets import (
    describe_grouping,
    describe_left_out,
    describe_people,
    people_left_out,
)
from stgraph.data import Dataset, LeftOut
from stgraph.data.facing import facing_spread
from stgraph.data.splits import Indices, Splits, draw_labelled, make_splits
from stgraph.data.store import Store
from stgraph.errors import StgraphError
from stgraph.training import DataFacts
from stgraph.training.feed import UNLABELLED
from stgraph.training.settings import Config


@dataclass(frozen=True)
class Selection:
    """`clips` are all that training may use, and `labels` theirs, with -1 for a hidden one."""

    dataset: Dataset
    store: Store
    splits: Splits
    clips: Indices
    labels: Indices
    facts: DataFacts

    @classmethod
    def make(cls, dataset: Dataset, store: Store, config: Config) -> "Selection":
        splits = make_splits(store, config.data)
        for name in ("train", "test"):
            if not len(getattr(splits, name)):
                raise StgraphError(f"The dataset has no {name} clips. See `stgraph inspect`.")
        labels = store.records["label"][splits.train].astype(np.int64)
        labels[~draw_labelled(labels, config.labels, config.seed)] = UNLABELLED
        clips = np.concatenate([splits.train, splits.unlabelled])
        labels = np.concatenate([labels, np.full(len(splits.unlabelled), UNLABELLED)])
        form, extents = store.clips.form, store.extents[clips]
        facts = DataFacts(
            train_clips=len(clips),
            labelled_clips=int((labels != UNLABELLED).sum()),
            classes=len(store.contents.classes),
            joints=form.layout.num_joints,
            dimensions=form.dimensions,
            median_frames=int(np.median(extents["frames"])),
            facing_spread=facing_spread(store.clips, clips),
            mean_persons=float(extents["persons"].mean()),
        )
        if config.supervised_only:
            clips, labels = clips[labels != UNLABELLED], labels[labels != UNLABELLED]
        return cls(dataset, store, splits, clips, labels, facts)

    @property
    def left_out(self) -> list[LeftOut]:
        return self.store.contents.left_out + self.splits.withheld_entries(self.store)

    def record(self) -> dict[str, Any]:
        """What `split.json` holds."""
        groups = {
            "labelled": self.clips[self.labels != UNLABELLED],
            "validation": self.splits.validation,
            "test": self.splits.test,
        }
        names = {key: [self.store.names[clip] for clip in clips] for key, clips in groups.items()}
        return {"data": self.store.contents.digest, **names}

    def summary(self) -> dict[str, Any]:
        """Its part of `result.json`."""
        left_out = self.left_out
        return {
            "synthetic": self.dataset.synthetic,
            "protocol": self.store.contents.protocol,
            "split_grouped_by": self.splits.grouped_by,
            "train_clips": len(self.clips),
            "labelled_clips": self.facts.labelled_clips,
            "unlabelled_clips": len(self.clips) - self.facts.labelled_clips,
            "test_clips_left_out": sum(entry.split == "test" for entry in left_out),
            **people_left_out(self.store),
            "left_out": msgspec.to_builtins(left_out),
        }

    def describe(self, config: Config) -> list[str]:
        contents, splits = self.store.contents, self.splits
        lines = [
            f"Data: {config.dataset['name']}{' (synthetic)' * self.dataset.synthetic}, protocol "
            f"{contents.protocol}; {contents.form}; {len(contents.classes)} classes",
            f"Clips: {len(self.clips)} to train on ({self.facts.labelled_clips} labelled), "
            + f"{len(splits.validation)} to validate on, " * bool(len(splits.validation))
            + f"{len(splits.test)} to test on",
            *contents.remarks,
            *describe_left_out(self.left_out),
            *describe_people(people_left_out(self.store), config.input.persons),
        ]
        if splits.grouped_by is not None:
            fold, grouping = (
                f"{config.data.fold} of {config.data.folds}",
                describe_grouping(splits.grouped_by),
            )
            lines.append(f"Split: fold {fold} is the test set, grouped by {grouping}")
        tested = np.unique(self.store.records["label"][splits.test])
        if untaught := [contents.classes[label] for label in np.setdiff1d(tested, self.labels)]:
            names = ", ".join(untaught[:5]) + ", ..." * (len(untaught) > 5)
            lines.append(f"Classes with test clips but no training clip: {len(untaught)} ({names})")
        return lines
