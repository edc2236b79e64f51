"""Components that every recipe can use: an encoder, heads, stages and augmentations."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stgraph import hookimpl

if TYPE_CHECKING:
    from stgraph.data import Augmentation
    from stgraph.nn import Classifier, Decoder, Encoder
    from stgraph.plugin import Register
    from stgraph.training import Stage


@hookimpl
def register_encoders(register: Register[Encoder]) -> None:
    from stgraph_basics.stack import StackEncoder

    register("stack", StackEncoder)


@hookimpl
def register_decoders(register: Register[Decoder]) -> None:
    from stgraph_basics.masked_motion import MaskedMotionDecoder

    register("masked-motion", MaskedMotionDecoder)


@hookimpl
def register_classifiers(register: Register[Classifier]) -> None:
    from stgraph_basics.classifier import LinearClassifier, VotingClassifier

    register("linear", LinearClassifier)
    register("voting", VotingClassifier)


@hookimpl
def register_stages(register: Register[Stage]) -> None:
    from stgraph_basics.consistency import Consistency
    from stgraph_basics.stages import SelfSupervised, Supervised

    register("supervised", Supervised)
    register("self-supervised", SelfSupervised)
    register("consistency", Consistency)


@hookimpl
def register_augmentations(register: Register[Augmentation]) -> None:
    from stgraph_basics import augmentations

    register("rotate", augmentations.rotate)
    register("scale", augmentations.scale)
    register("limbs", augmentations.limbs)
    register("mirror", augmentations.mirror)
    register("noise", augmentations.noise)
    register("drop-joints", augmentations.drop_joints)
