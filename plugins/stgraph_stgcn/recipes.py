"""Recipes for the ST-GCN family."""

from stgraph.training import Recipe, RecipeRequest
from stgraph_basics.presets import base_recipe, paper_recipe, resembles_kinetics, sgd


def stgcn(request: RecipeRequest) -> Recipe:
    """ST-GCN: ten blocks on the joints."""
    if request.preset == "paper":
        flat = resembles_kinetics(request.data)
        optimiser = sgd(50, 256, 1e-4, (20, 30, 40)) if flat else sgd(80, 64, 1e-4, (10, 50))
        return {
            **paper_recipe(optimiser),
            "encoder": {"name": "stack"},
            "backbone": {"name": "stgcn", "dropout": 0.0 if flat else 0.5},
        }
    recipe = {**base_recipe(request), "encoder": {"name": "stack"}, "backbone": {"name": "stgcn"}}
    if request.preset == "quick":
        recipe["encoder"]["widths"] = [32, 32, 64, 128]
        recipe["backbone"].update(kernel=5, edges="free")
    return recipe
