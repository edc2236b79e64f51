"""The `istgcn` recipe."""

from stgraph.training import Recipe, RecipeRequest
from stgraph_basics.presets import QUICK_STACK, base_recipe, paper_recipe, tohjm_paper_sgd


def istgcn(request: RecipeRequest) -> Recipe:
    """IST-GCN: nine units that learn their own joint graph."""
    # The paper gives no training settings, so `paper` borrows T_ohjm-MSstgcn's.
    paper = request.preset == "paper"
    recipe = paper_recipe(tohjm_paper_sgd(request.data)) if paper else base_recipe(request)
    full = {"name": "stack", "widths": [64] * 3 + [128] * 3 + [256] * 3}
    encoder = QUICK_STACK if request.preset == "quick" else full
    return {**recipe, "encoder": encoder, "backbone": {"name": "istgcn"}}
