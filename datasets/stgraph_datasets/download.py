"""Fetching a dataset's public files, on request."""

import zipfile
from pathlib import Path

from stgraph import StgraphError
from stgraph.terminal import say


def download(url: str, sha256: str | None, target: Path) -> None:
    """Save `url` as `target`, which appears only when it is whole and checked."""
    import pooch

    say(f"Downloading {url} to {target}")
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, sha256, target.name, target.parent)
    except (OSError, ValueError) as error:
        raise StgraphError(f"Could not download {url}: {error}") from None
    if target.suffix == ".zip" and not zipfile.is_zipfile(target):
        target.unlink()
        raise StgraphError(f"{url} did not give a zip archive. Download it in a browser.")
