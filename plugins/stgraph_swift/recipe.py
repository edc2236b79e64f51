"""The `swift` recipe."""

from stgraph.training import Recipe, RecipeRequest
from stgraph_basics.presets import base_recipe


def swift(request: RecipeRequest) -> Recipe:
    """stgraph's own: the most accuracy for the time, from all labels or from few."""
    encoder = {"name": "stack", "widths": [32, 32, 64, 128]}
    return {**base_recipe(request), "encoder": encoder, "backbone": {"name": "swift"}}
