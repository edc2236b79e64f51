"""From files to augmented batches. Only the batch side imports torch, and on first use."""

from typing import TYPE_CHECKING

from stgraph.lazy import lazy_exports

if TYPE_CHECKING:
    from stgraph.data.dataset import Dataset as Dataset
    from stgraph.data.dataset import DatasetRequest as DatasetRequest
    from stgraph.data.dataset import Example as Example
    from stgraph.data.dataset import LeftOut as LeftOut
    from stgraph.data.dataset import Source as Source
    from stgraph.data.dataset import Split as Split
    from stgraph.data.files import File as File
    from stgraph.data.files import walk as walk
    from stgraph.data.input import Form as Form
    from stgraph.data.input import InputSpec as InputSpec
    from stgraph.data.input import Profile as Profile
    from stgraph.data.poses import Augmentation as Augmentation
    from stgraph.data.poses import Poses as Poses
    from stgraph.data.poses import uniform as uniform
    from stgraph.data.reader import NotInPieces as NotInPieces
    from stgraph.data.reader import Piece as Piece
    from stgraph.data.reader import Reader as Reader
    from stgraph.data.reader import ReadOptions as ReadOptions
    from stgraph.data.reader import assemble_clip as assemble_clip
    from stgraph.data.reader import choose_layout as choose_layout

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "dataset": ["Dataset", "DatasetRequest", "Example", "LeftOut", "Source", "Split"],
        "files": ["File", "walk"],
        "input": ["Form", "InputSpec", "Profile"],
        "poses": ["Augmentation", "Poses", "uniform"],
        "reader": [
            "NotInPieces",
            "Piece",
            "ReadOptions",
            "Reader",
            "assemble_clip",
            "choose_layout",
        ],
    },
)
