"""Action recognition from skeleton sequences, on PyTorch Geometric."""

from typing import TYPE_CHECKING

from stgraph.lazy import lazy_exports

if TYPE_CHECKING:
    from stgraph.api.evaluation import evaluate as evaluate
    from stgraph.api.exporting import export as export
    from stgraph.api.folds import cross_validate as cross_validate
    from stgraph.api.inspection import inspect as inspect
    from stgraph.api.loading import load as load
    from stgraph.api.models import create_loss as create_loss
    from stgraph.api.models import create_model as create_model
    from stgraph.api.prediction import predict as predict
    from stgraph.api.showing import show as show
    from stgraph.api.training import run as run
    from stgraph.data.reading import read as read
    from stgraph.errors import StgraphError as StgraphError
    from stgraph.graph.builders import build_batch as build_batch
    from stgraph.graph.builders import build_graph as build_graph
    from stgraph.inference.live import Live as Live
    from stgraph.inference.predictor import Predictor as Predictor
    from stgraph.nn.frozen import freeze as freeze
    from stgraph.plugin.hookspecs import hookimpl as hookimpl
    from stgraph.skeleton.catalogue import get_layout as get_layout
    from stgraph.skeleton.clip import Clip as Clip
    from stgraph.skeleton.layout import Layout as Layout

__version__ = "0.1.0"

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "api.models": ["create_loss", "create_model"],
        "api.folds": ["cross_validate"],
        "api.inspection": ["inspect"],
        "api.exporting": ["export"],
        "api.prediction": ["predict"],
        "api.showing": ["show"],
        "inference.live": ["Live"],
        "inference.predictor": ["Predictor"],
        "api.loading": ["load"],
        "api.evaluation": ["evaluate"],
        "api.training": ["run"],
        "data.reading": ["read"],
        "errors": ["StgraphError"],
        "graph.builders": ["build_batch", "build_graph"],
        "nn.frozen": ["freeze"],
        "plugin.hookspecs": ["hookimpl"],
        "skeleton.catalogue": ["get_layout"],
        "skeleton.clip": ["Clip"],
        "skeleton.layout": ["Layout"],
    },
)
