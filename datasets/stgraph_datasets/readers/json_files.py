"""What the JSON formats share."""

from collections.abc import Sequence
from itertools import chain
from typing import TypeVar

import msgspec
import numpy as np

from stgraph import StgraphError
from stgraph.data import File
from stgraph.skeleton.clip import Floats

Decoded = TypeVar("Decoded")

# JSON has no NaN, but Python writes one; `decode` makes it null, and arrays turn null back.
Number = float | None


def decode(file: File, schema: type[Decoded]) -> Decoded:
    text = file.read_text()
    try:
        return msgspec.json.decode(text.replace("NaN", "null"), type=schema, strict=False)
    except msgspec.ValidationError as error:
        raise StgraphError(f"it is not as its format requires: {error}") from None
    except msgspec.DecodeError as error:
        raise StgraphError(f"it is cut short or is not valid JSON: {error}") from None


def stack(rows: Sequence[Sequence[Number]], what: str, empty_width: int) -> Floats:
    """Equally long lists as [rows, width]."""
    widths = set(map(len, rows)) or {empty_width}
    if len(widths) > 1:
        raise StgraphError(f"its {what} differ in length, so in joints: {sorted(widths)} numbers")
    width = widths.pop()
    flat = np.fromiter(chain.from_iterable(rows), np.float32, len(rows) * width)
    return flat.reshape(len(rows), width)


def split_channels(flat: Floats, channels: int) -> Floats:
    """[rows, joints * channels] as [rows, joints, channels]."""
    if not flat.shape[1] or flat.shape[1] % channels:
        raise StgraphError(f"a pose has {flat.shape[1]} numbers, not {channels} for each joint")
    return flat.reshape(len(flat), flat.shape[1] // channels, channels)
