"""Building a model from its spec and the registry."""

from functools import partial

from stgraph.errors import StgraphError
from stgraph.graph import get_topology
from stgraph.nn.contracts import Encoder, EncoderSpec, HeadSpec
from stgraph.nn.model import Model, ModelSpec
from stgraph.plugin import default_registry


def build_model(spec: ModelSpec) -> Model:
    registry = default_registry()
    topology = get_topology(spec.form.layout, spec.input.bones)
    backbone = partial(registry.build, "backbone", spec.backbone)
    context = EncoderSpec(topology, spec.in_channels, spec.form.dimensions, backbone)
    encoder: Encoder = registry.build("encoder", spec.encoder, context)
    if not isinstance(encoder, Encoder) or not hasattr(encoder, "out_channels"):
        raise StgraphError(
            f"The encoder {spec.encoder['name']!r} must subclass stgraph.nn.Encoder "
            "and set `out_channels`."
        )
    head = HeadSpec(
        topology,
        encoder.out_channels,
        encoder.num_scales,
        encoder.stride,
        spec.form.dimensions,
        len(spec.classes),
    )
    classifier = registry.build("classifier", spec.classifier, head)
    decoder = registry.build("decoder", spec.decoder, head) if spec.decoder else None
    return Model(spec, encoder, classifier, decoder)
