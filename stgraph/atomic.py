"""Writing a file so that a kill or a full disk leaves its previous content whole."""

import os
from pathlib import Path

from stgraph.errors import StgraphError

PARTIAL_SUFFIX = ".partial"


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise StgraphError(
            f"Could not write {path}: {error.strerror}. What was saved before is unchanged."
        ) from error
