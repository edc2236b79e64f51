"""Where stores are kept, and when one is rebuilt."""

import hashlib
import inspect
import os
import shutil
import uuid
from pathlib import Path

import msgspec
import platformdirs
from filelock import FileLock

import stgraph
from stgraph.data.dataset import Dataset
from stgraph.data.files import fingerprint
from stgraph.data.input import Form, InputSpec
from stgraph.data.reader import ReadOptions
from stgraph.data.store import STORE_FORMAT, Store
from stgraph.data.store_writer import write_store
from stgraph.errors import StgraphError
from stgraph.plugin import default_registry


def cache_folder() -> Path:
    return Path(os.environ.get("STGRAPH_CACHE") or platformdirs.user_cache_dir("stgraph"))


def open_store(
    dataset: Dataset,
    settings: object,
    options: ReadOptions,
    spec: InputSpec,
    form: Form | None = None,
) -> Store:
    """The store of a dataset that was built with `settings`, made now if it is absent or stale.

    It is written under another name and renamed when whole, by one process at a time.
    """
    watched = [path.resolve() for path in dataset.watched()]
    identity = [settings, dataset.protocol, list(map(ascii, watched)), options, form]
    home = cache_folder() / "stores" / _hash([*identity, spec.persons, spec.profile])
    try:
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / "lock"):
            state = _hash([STORE_FORMAT, stgraph.__version__, _state(watched + _code(dataset))])
            if not (home / state).is_dir():
                for stale in list(filter(Path.is_dir, home.iterdir())):
                    shutil.rmtree(stale.rename(home / uuid.uuid4().hex), ignore_errors=True)
                # A new name, since a killed build's workers may still be writing.
                (partial := home / f"partial-{uuid.uuid4().hex}").mkdir()
                try:
                    write_store(partial, dataset, options, spec, form)
                    partial.rename(home / state)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
            return Store(home / state)
    except OSError as error:
        raise StgraphError(
            f"Could not build the clip store in {home} ($STGRAPH_CACHE moves it): {error}"
        ) from error


def _hash(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:20]


def _code(dataset: Dataset) -> list[Path]:
    """The source files of the dataset and the readers: editing one also makes a store stale."""
    readers = [component.factory for component in default_registry().components("reader")]
    files = {getattr(inspect.getmodule(part), "__file__", None) for part in [dataset, *readers]}
    return sorted(Path(file) for file in files if file)


def _state(paths: list[Path]) -> list[object]:
    return [
        fingerprint(str(path))
        if path.is_dir()
        else [(s := path.stat()).st_size, s.st_ctime_ns, s.st_mtime_ns]
        for path in filter(Path.exists, paths)
    ]
