"""Settings, stages, the loop, checkpoints and metrics."""

from stgraph.training.recipe import DataFacts, Preset, Recipe, RecipeRequest
from stgraph.training.stage import Stage, StageSpec, Step

__all__ = ["DataFacts", "Preset", "Recipe", "RecipeRequest", "Stage", "StageSpec", "Step"]
