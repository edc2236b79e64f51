"""Reading and preparing a dataset's sources, in several processes when that pays."""

import gc
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from math import ceil
from pathlib import Path
from statistics import median

import msgspec
import numpy as np
import xxhash
from filelock import FileLock

from stgraph.data.dataset import Example, LeftOut, Source, Split
from stgraph.data.input import Form, InputSpec
from stgraph.data.packed import empty_row
from stgraph.data.prepare import Prepared, Preparer
from stgraph.data.reader import ReadOptions
from stgraph.data.reading import cause_of
from stgraph.errors import StgraphError
from stgraph.memory import reuse_freed_memory
from stgraph.plugin import default_registry
from stgraph.skeleton import Layout

NOBODY = "nobody is in it"
_TRIAL_SOURCES = 5  # Read in this process first, to learn the pace.
_SECONDS_WORTH_WORKERS = 1.5
_SECONDS_A_CHUNK = 0.2
_SECONDS_IDLE = 10  # After which a worker ends, as it must if this process was killed.
_MAX_WORKERS = 16
_CHUNKS_A_WORKER = 3
_THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "POLARS_MAX_THREADS",
)


class Ingested(msgspec.Struct, frozen=True):
    """An `Example` whose rows have gone into the store, and so are no longer in its `clip`."""

    name: str
    clip: Prepared
    label: str | None
    split: Split
    group: str | None
    recording: str | None
    format: str | None
    false_bodies: int
    layout_guessed: bool
    row: int = 0  # The rows of other clips that come before its own.
    checksum: bytes = b""  # Of its rows.


@dataclass(frozen=True)
class Ingestion:
    """How sources are read. `window` is the (frames, seconds) into which long clips are cut."""

    rows: Path  # The file to which every process adds its clips' rows.
    options: ReadOptions
    spec: InputSpec
    form: Form | None = None
    guessed: Layout | None = None  # The one layout that may be guessed from a count of joints.
    window: tuple[int, float | None] | None = None

    def run(
        self, sources: Iterable[Source], count: int, local: bool, advance: Callable[[int], None]
    ) -> Iterator[Ingested | LeftOut]:
        """Everything that `count` sources hold, in their order. `local` keeps to this process."""
        remaining, times = iter(sources), []
        for done, source in enumerate(remaining, 1):
            started = time.perf_counter()
            yield from self._write(self._load(source))
            advance(1)
            times.append(time.perf_counter() - started)
            if len(times) < _TRIAL_SOURCES:
                continue
            pace, times = median(times), []  # Unlike a mean, it is not swayed by imports.
            if not local and pace * (count - done) > _SECONDS_WORTH_WORKERS:
                yield from self._in_workers(remaining, ceil(_SECONDS_A_CHUNK / pace), advance)

    def _in_workers(
        self, sources: Iterator[Source], size: int, advance: Callable[[int], None]
    ) -> Iterator[Ingested | LeftOut]:
        """Only a few chunks are under way, so a slow disk holds the workers back."""
        from loky import ProcessPoolExecutor, cpu_count

        workers = min(cpu_count(), _MAX_WORKERS)
        with ProcessPoolExecutor(
            workers,
            timeout=_SECONDS_IDLE,
            initializer=_start_worker,
            initargs=(default_registry().files,),
            env=dict.fromkeys(_THREAD_COUNTS, "1"),
        ) as pool:
            chunks = iter(lambda: list(islice(sources, size)), [])
            jobs = ((pool.submit(self._load_all, chunk), len(chunk)) for chunk in chunks)
            waiting = deque(islice(jobs, _CHUNKS_A_WORKER * workers))
            while waiting:
                job, taken = waiting.popleft()
                yield from job.result()
                waiting.extend(islice(jobs, 1))
                advance(taken)

    def _load_all(self, sources: Sequence[Source]) -> list[Ingested | LeftOut]:
        return list(self._write([found for source in sources for found in self._load(source)]))

    def _write(self, outcomes: Iterable[Ingested | LeftOut]) -> Iterator[Ingested | LeftOut]:
        """Workers write their own rows: sending them here would cost a tenth of the time."""
        lock = FileLock(self.rows.with_suffix(".lock"), poll_interval=0.001)
        with lock, self.rows.open("ab") as file:
            for found in outcomes:
                if isinstance(found, Ingested):
                    rows, nobody = np.ascontiguousarray(found.clip.rows), empty_row(found.clip.form)
                    if not file.tell():
                        file.write(nobody.data)
                    found = msgspec.structs.replace(
                        found,
                        clip=replace(found.clip, rows=rows[:0]),
                        row=file.tell() // nobody.nbytes - 1,
                        checksum=xxhash.xxh3_128_digest(rows.data),
                    )
                    file.write(rows.data)
                yield found

    def _load(self, source: Source) -> Iterator[Ingested | LeftOut]:
        prepare = Preparer(self.spec, self.form)
        options = msgspec.structs.replace(self.options, as_listed=prepare.as_listed)
        try:
            for found in source.load(options):
                if isinstance(found, LeftOut):
                    yield found
                    continue
                if found.clip.layout_guessed and self.guessed not in (None, found.clip.layout):
                    raise StgraphError(
                        f"it has {found.clip.layout.num_joints} joints, unlike most arrays here"
                    )
                for example in self._windows(found):
                    yield _ingest(example, prepare)
        except Exception as error:
            yield LeftOut(source.name, source.split, cause_of(error), unreadable=True)

    def _windows(self, example: Example) -> Iterator[Example]:
        clip = example.clip
        count = 1
        if self.window is not None:
            frames, seconds = self.window
            length = seconds * clip.fps if seconds and clip.fps else frames
            count = max(1, int(clip.frames / max(length, 2)))
        if count == 1:
            yield example
            return
        for index in range(count):
            start, stop = (clip.frames * edge // count for edge in (index, index + 1))
            yield replace(
                example,
                name=f"{example.name}[{start}:{stop}]",
                clip=clip.cut(start, stop),
                recording=example.recording or example.name,
            )


def _ingest(example: Example, prepare: Preparer) -> Ingested | LeftOut:
    if (prepared := prepare(example.clip)) is None:
        return LeftOut(example.name, example.split, NOBODY)
    return Ingested(
        example.name,
        prepared,
        example.label,
        example.split,
        example.group,
        example.recording,
        example.format,
        example.clip.false_bodies,
        example.clip.layout_guessed,
    )


def _start_worker(files: list[Path]) -> None:
    reuse_freed_memory()
    gc.set_threshold(100_000)  # Parsing makes many objects, and no cycles.
    for file in files:
        default_registry().add_file(file)
