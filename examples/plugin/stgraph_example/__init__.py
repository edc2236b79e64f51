"""A third-party plugin. Install it, then: stgraph run --plugin example --dataset demo"""

import stgraph


@stgraph.hookimpl
def register_backbones(register):
    from stgraph_example.components import SageBlock

    register("sage", SageBlock)


@stgraph.hookimpl
def register_encoders(register):
    from stgraph_example.components import JointsAndBones

    register("joints-and-bones", JointsAndBones)


@stgraph.hookimpl
def register_decoders(register):
    from stgraph_example.components import Extrapolate

    register("extrapolate", Extrapolate)


@stgraph.hookimpl
def register_losses(register):
    from stgraph_example.components import robust

    register("robust", robust)


@stgraph.hookimpl
def register_recipes(register):
    register("example", recipe)


def recipe(request):
    """The example's four components, trained as the bundled recipes are."""
    from stgraph_basics.presets import base_recipe

    return {
        **base_recipe(request),
        "encoder": {"name": "joints-and-bones"},
        "backbone": {"name": "sage"},
        "decoder": {"name": "extrapolate"},
        "loss": {"name": "robust"},
    }
