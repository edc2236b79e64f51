"""NW-UCLA with a long tail: from the first class to the last, training clips fall tenfold."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

import stgraph
from stgraph_datasets.ucla import Ucla

RARE = 3  # The last classes, whose accuracy is given apart.


class LongTail(Ucla):
    """The test clips stay as they are."""

    def __init__(self, request):
        super().__init__(type(request)("ucla"))

    @classmethod
    def claims(cls, path):
        return 0

    def sources(self):
        sources = list(super().sources())
        actions = [re.match(r"a\d+", Path(source.name).name)[0] for source in sources]
        order, kept = sorted(set(actions)), Counter()
        for index in np.random.default_rng(0).permutation(len(sources)):
            source, action = sources[index], actions[index]
            kept[action] += source.split == "train"
            if source.split == "test" or kept[action] <= round(
                100 * 0.1 ** (order.index(action) / 9)
            ):
                yield source


@stgraph.hookimpl
def register_datasets(register):
    register("ucla-long-tail", LongTail)
