"""Reading the long list in a JSON file a few entries at a time, with ijson."""

import codecs
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from stgraph import StgraphError
from stgraph.data import File, NotInPieces
from stgraph.limits import MAX_FILE_BYTES, check_limit
from stgraph_datasets.readers.json_files import NOT_JSON, Decoded, parse, standard

BYTES_A_PIECE = 1 << 20
_DEEPEST = 100  # ijson's memory grows with the square of the nesting.
_NESTING = np.array([(code in b"[{") - (code in b"]}") for code in range(256)], np.int8)


def decode_pieces(file: File, schema: type[Decoded], key: str | None = None) -> Iterator[Decoded]:
    """Documents like the file's own, each with some of its entries.

    Those are the items of the list at the top or else under `key`, or else the top's members.
    """
    with file.open() as stream:
        listed = stream.read(4096).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
    done = 0
    for entries in _batches(file, "item" if listed else key and f"{key}.item"):
        document = entries if listed else {key: entries} if key else dict(entries)
        try:
            content = parse(msgspec.json.encode(document), schema)
        except StgraphError as error:
            raise StgraphError(f"{error}, counting from entry {done}") from None
        done += len(entries)
        yield content


def decode_member(file: File, schema: type[Decoded], key: str) -> Decoded:
    """What stands under `key` at the top."""
    for values in _batches(file, key):
        return parse(msgspec.json.encode(values[0]), schema)
    raise NotInPieces


def _batches(file: File, prefix: str | None) -> Iterator[list[Any]]:
    """The values at an ijson `prefix`, or without one the top's keys and values."""
    import ijson

    found, waited = ijson.sendable_list(), 0
    parser = (ijson.items_coro if prefix else ijson.kvitems_coro)(
        found, prefix or "", use_float=True
    )
    try:
        for block in _blocks(file):
            parser.send(block)
            check_limit("an entry's size in bytes", waited := waited + len(block), MAX_FILE_BYTES)
            if found:
                yield list(found)
                found.clear()
                waited = 0
        parser.close()
    except ijson.JSONError as error:
        raise StgraphError(f"{NOT_JSON}: {str(error).splitlines()[0]}") from None


def _blocks(file: File) -> Iterator[bytes]:
    """Each but the first begins at a comma, so that no NaN is cut in two or from its neighbours."""
    rest, depth = b"", 0
    with file.open() as stream:
        while block := rest + (fresh := stream.read(BYTES_A_PIECE)):
            block = standard(block)
            cut = max(block.rfind(b","), 0) if fresh else 0
            block, rest = (block[:cut], block[cut:]) if cut else (block, b"")
            depths = depth + _NESTING.take(np.frombuffer(block, np.uint8)).cumsum(dtype=np.int32)
            if depths.max() > _DEEPEST:
                raise NotInPieces
            depth = int(depths[-1])
            yield block
