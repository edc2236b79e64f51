"""Recipes for the ST-GCN family."""

from stgraph.training import Recipe, RecipeRequest
from stgraph_basics.presets import QUICK_STACK, base_recipe, paper_recipe, resembles_kinetics, sgd


def stgcn(request: RecipeRequest) -> Recipe:
    """ST-GCN: ten blocks on the joints."""
    if request.preset == "quick":
        backbone = {"name": "stgcn", "kernel": 5, "edges": "free"}
        return {**base_recipe(request), "encoder": QUICK_STACK, "backbone": backbone}
    if request.preset == "standard":
        backbone = {"name": "stgcn", "edges": "free"}
        return {**base_recipe(request), "encoder": {"name": "stack"}, "backbone": backbone}
    flat = resembles_kinetics(request.data)
    optimiser = sgd(50, 256, 1e-4, (20, 30, 40)) if flat else sgd(80, 64, 1e-4, (10, 50))
    backbone = {"name": "stgcn", "dropout": 0.0 if flat else 0.5}
    return {**paper_recipe(optimiser), "encoder": {"name": "stack"}, "backbone": backbone}


def stgcnpp(request: RecipeRequest) -> Recipe:
    """PYSKL's ST-GCN++: ten lighter blocks with multi-branch temporal layers."""
    if request.preset == "paper":
        recipe = paper_recipe(sgd(80, 128, 5e-4))
        recipe.update(input={"frames": 100, "sampling": "pick", "align": True}, crop=0.9)
    else:
        recipe = base_recipe(request)
    encoder = QUICK_STACK if request.preset == "quick" else {"name": "stack"}
    return {**recipe, "encoder": encoder, "backbone": {"name": "stgcnpp"}}
