"""Reading and preparing a dataset's sources, in several processes when that pays."""

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from stgraph.data.dataset import Example, LeftOut, Source, Split
from stgraph.data.input import Form, InputSpec
from stgraph.data.prepare import Prepared, Preparer
from stgraph.data.reader import ReadOptions
from stgraph.data.reading import cause_of
from stgraph.errors import StgraphError
from stgraph.memory import reuse_freed_memory
from stgraph.plugin import default_registry
from stgraph.skeleton import Layout

NOBODY = "nobody is in it"
_SECONDS_ALONE = 0.1  # Spent in this process first, to learn the pace.
_SECONDS_WORTH_WORKERS = 1.5
_SECONDS_A_CHUNK = 0.2
_MAX_WORKERS = 16


@dataclass(frozen=True)
class Ingested:
    """An `Example` with its clip prepared."""

    name: str
    clip: Prepared
    label: str | None
    split: Split
    group: str | None
    recording: str | None
    format: str | None
    false_bodies: int
    layout_guessed: bool


@dataclass(frozen=True)
class Ingestion:
    """How sources are read. `window` is the (frames, seconds) into which long clips are cut."""

    options: ReadOptions
    spec: InputSpec
    form: Form | None = None
    guessed: Layout | None = None  # The one layout that may be guessed from a count of joints.
    window: tuple[int, float | None] | None = None

    def run(
        self, sources: Sequence[Source], advance: Callable[[int], None]
    ) -> Iterator[Ingested | LeftOut]:
        """Everything that `sources` hold, in their order."""
        done, spent, local = 0, 0.0, any(source.local for source in sources)
        while done < len(sources):
            pace = spent / max(done - 1, 1)
            slow = spent > _SECONDS_ALONE and pace * (len(sources) - done) > _SECONDS_WORTH_WORKERS
            if slow and not local:
                size = max(1, int(_SECONDS_A_CHUNK / pace))
                yield from self._in_workers(sources[done:], size, advance)
                return
            started = time.perf_counter()
            yield from self._load(sources[done])
            if done:  # The first source also pays for imports.
                spent += time.perf_counter() - started
            done += 1
            advance(1)

    def _in_workers(
        self, sources: Sequence[Source], size: int, advance: Callable[[int], None]
    ) -> Iterator[Ingested | LeftOut]:
        from joblib import Parallel, cpu_count, delayed

        starts = range(0, len(sources), size)
        parallel = Parallel(
            min(cpu_count(), _MAX_WORKERS),
            return_as="generator",
            batch_size=1,
            idle_worker_timeout=5,
            initializer=_start_worker,
            initargs=(default_registry().files,),
        )
        chunks = parallel(delayed(self._load_all)(sources[at : at + size]) for at in starts)
        for start, chunk in zip(starts, chunks, strict=True):
            yield from chunk
            advance(min(size, len(sources) - start))

    def _load_all(self, sources: Sequence[Source]) -> list[Ingested | LeftOut]:
        return [outcome for source in sources for outcome in self._load(source)]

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
