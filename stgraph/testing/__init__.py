"""Checks of a plugin's components against their contracts.

Each takes a factory or a registered name, with its settings as keyword arguments, and raises an
`AssertionError` that says which promise was broken.
"""

from typing import TYPE_CHECKING

from stgraph.lazy import lazy_exports

if TYPE_CHECKING:
    from stgraph.testing.data import check_augmentation as check_augmentation
    from stgraph.testing.data import check_dataset as check_dataset
    from stgraph.testing.data import check_importer as check_importer
    from stgraph.testing.data import check_layout as check_layout
    from stgraph.testing.data import check_profile as check_profile
    from stgraph.testing.data import check_reader as check_reader
    from stgraph.testing.networks import check_backbone as check_backbone
    from stgraph.testing.networks import check_classifier as check_classifier
    from stgraph.testing.networks import check_decoder as check_decoder
    from stgraph.testing.networks import check_encoder as check_encoder
    from stgraph.testing.networks import check_loss as check_loss
    from stgraph.testing.runs import check_recipe as check_recipe
    from stgraph.testing.runs import check_stage as check_stage
    from stgraph.testing.support import installed as installed

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "data": [
            "check_augmentation",
            "check_dataset",
            "check_importer",
            "check_layout",
            "check_profile",
            "check_reader",
        ],
        "networks": [
            "check_backbone",
            "check_classifier",
            "check_decoder",
            "check_encoder",
            "check_loss",
        ],
        "runs": ["check_recipe", "check_stage"],
        "support": ["installed"],
    },
)
