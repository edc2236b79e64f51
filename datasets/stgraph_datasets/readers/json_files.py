"""What the JSON formats share."""

import codecs
import re
from collections.abc import Sequence
from itertools import chain
from typing import Any, TypeVar

import msgspec
import numpy as np
import simdjson

from stgraph import StgraphError
from stgraph.data import File
from stgraph.skeleton.clip import Floats

Decoded = TypeVar("Decoded")

# JSON has no NaN, but Python writes one; `decode` makes it null, and arrays turn null back.
Number = float | None
_NOT_FINITE = re.compile(rb"(?<=[\s,:\[])(NaN|-?Infinity)(?=[\s,\]}])")
NOT_JSON = "it is cut short or is not valid JSON"
_END_OF_ROW = -1e301


def decode(file: File, schema: type[Decoded]) -> Decoded:
    return parse(file.read_bytes(), schema)


def standard(text: bytes) -> bytes:
    """Without a byte-order mark, and with null for what is not finite."""
    text = text.removeprefix(codecs.BOM_UTF8)
    return _NOT_FINITE.sub(b"null", text) if b"N" in text or b"I" in text else text


def parse(text: bytes, schema: type[Decoded]) -> Decoded:
    try:
        return msgspec.json.decode(standard(text), type=schema, strict=False)
    except msgspec.ValidationError as error:
        raise StgraphError(f"it is not as its format requires: {error}") from None
    except msgspec.DecodeError as error:
        raise StgraphError(f"{NOT_JSON}: {error}") from None


def stack(rows: Sequence[Sequence[Number]], what: str, empty_width: int) -> Floats:
    """Equally long lists as [rows, width]."""
    widths = set(map(len, rows)) or {empty_width}
    if len(widths) > 1:
        raise StgraphError(f"its {what} differ in length, so in joints: {sorted(widths)} numbers")
    width = widths.pop()
    flat = np.fromiter(chain.from_iterable(rows), np.float32, len(rows) * width)
    return flat.reshape(len(rows), width)


def stack_raw(rows: Sequence[msgspec.Raw], what: str, empty_width: int) -> Floats:
    """As `stack`, for lists that are still JSON: simdjson parses them without Python floats."""
    if not rows:
        return np.zeros((0, empty_width), np.float32)
    # A marker after each list shows where it ended. Null is too large for float32, so is missing.
    text = b"[%b,%r]" % ((b",%r," % _END_OF_ROW).join(rows), _END_OF_ROW)
    text = text.replace(b"null", b"1e300") if b"n" in text else text
    try:
        parsed: Any = simdjson.Parser().parse(text)
        flat = np.frombuffer(parsed.as_buffer(of_type="d"))
    except (TypeError, ValueError, RuntimeError):
        raise StgraphError(f"its {what} are not lists of numbers") from None
    if (
        len(flat) % len(rows)
        or ((table := flat.reshape(len(rows), -1))[:, -1] != _END_OF_ROW).any()
    ):
        raise StgraphError(f"its {what} differ in length, so in joints")
    with np.errstate(over="ignore"):
        return table[:, :-1].astype(np.float32)


def split_channels(flat: Floats, channels: int) -> Floats:
    """[rows, joints * channels] as [rows, joints, channels]."""
    if not flat.shape[1] or flat.shape[1] % channels:
        raise StgraphError(f"a pose has {flat.shape[1]} numbers, not {channels} for each joint")
    return flat.reshape(len(flat), flat.shape[1] // channels, channels)
