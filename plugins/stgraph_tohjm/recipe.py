"""The `tohjm` recipe."""

from stgraph.training import Recipe, RecipeRequest
from stgraph_basics.presets import (
    base_recipe,
    optimisation,
    paper_recipe,
    resembles_kinetics,
    tohjm_paper_sgd,
)


def tohjm(request: RecipeRequest) -> Recipe:
    """T_ohjm-MSstgcn: pretrain by predicting poses, then train with the labels."""
    data, flat = request.data, resembles_kinetics(request.data)
    parts: Recipe = {
        "encoder": {"name": "multiscale"},
        "backbone": {"name": "stgcn"},
        "decoder": {"name": "graph-gru"},
        # The paper mines 14 of Kinetics' 18 joints, and 12 of NTU's 25.
        "loss": {"name": "tohjm", "k": round(data.joints * (14 / 18 if flat else 12 / 25))},
    }
    if request.preset == "paper":
        pretraining = {**tohjm_paper_sgd(data), "max_norm": {"decoder": 0.5}}
        recipe = paper_recipe(pretraining)
        parts["backbone"]["dropout"] = 0.0 if flat else 0.5
    else:
        # At a higher rate, predicting poses spoils the encoder for classes.
        pretraining = {**optimisation(request, data.train_clips, effort=0.12), "lr": 0.0003}
        recipe = base_recipe(request)
        recipe["input"]["focus"] = 0.0  # The decoder goes on at the pace that it was shown.
        parts["backbone"]["edges"] = "free"
        parts["encoder"]["blocks"] = 1
        parts["decoder"]["hidden"] = 96
    if request.preset == "quick":
        parts["encoder"].update(widths=[32, 32, 64, 64], strides=[1, 2, 2, 1], hidden=32)
        parts["backbone"]["kernel"] = 5
        parts["decoder"].update(horizon=3, hidden=32, dropout=0.0)
    if not request.supervised_only:
        pretrain = {"method": {"name": "self-supervised"}, **pretraining}
        recipe["stages"] = {"pretrain": pretrain, **recipe["stages"]}
    return {**recipe, **parts}
