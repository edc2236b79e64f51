"""The `swift` recipe."""

from stgraph.training import Recipe, RecipeRequest
from stgraph_basics.presets import QUICK_STACK, base_recipe, has_partners


def swift(request: RecipeRequest) -> Recipe:
    """stgraph's own: the most accuracy for the time, from all labels or from few."""
    data, quick = request.data, request.preset == "quick"
    # A step with unlabelled clips costs nearly twice as much, and few labels are soon learned.
    longer = quick and data.labelled_clips == data.train_clips
    return {
        **base_recipe(request, effort=2.25 if longer else 1.0),
        "encoder": {
            **(QUICK_STACK if quick else {}),
            "name": "towers",
            "partners": has_partners(data),
        },
        "classifier": {"name": "voting", "lead": 2.0},  # The joints weigh as much as both bodies.
        "backbone": {"name": "swift"},
    }
