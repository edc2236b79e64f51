"""A plugin with no packaging: stgraph run --plugin examples/single_file_plugin.py --dataset demo"""

from torch import nn

import stgraph
from stgraph.nn import Classifier, HeadSpec
from stgraph_basics.presets import QUICK_STACK, base_recipe


class TwoLayers(Classifier):
    """A hidden layer before the logits."""

    def __init__(self, spec: HeadSpec, *, hidden: int = 64) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(spec.num_scales * spec.channels, hidden),
            nn.ReLU(),
            nn.Linear(hidden, spec.num_classes),
        )

    def forward(self, pooled):
        return self.layers(pooled.flatten(1))


def recipe(request):
    """A small ST-GCN with a two-layer classifier."""
    parts = {"backbone": {"name": "stgcn"}, "classifier": {"name": "two-layers"}}
    return {**base_recipe(request), "encoder": QUICK_STACK, **parts}


@stgraph.hookimpl
def register_classifiers(register):
    register("two-layers", TwoLayers)


@stgraph.hookimpl
def register_recipes(register):
    register("two-layers", recipe)
