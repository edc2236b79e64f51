"""TensorBoard logs, when the `tensorboard` extra is installed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any


@contextmanager
def epoch_logger(folder: Path | None) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yield a function that takes a line of `metrics.jsonl`."""
    if folder is None or not find_spec("tensorboardX"):
        yield lambda line: None
        return
    from tensorboardX import SummaryWriter

    def log(line: dict[str, Any]) -> None:
        for name in line.keys() - {"stage", "epoch"}:
            writer.add_scalar(f"{line['stage']}/{name}", line[name], line["epoch"])

    # An unbounded queue: if a full disk ends the writer's thread, training must not wait for it.
    writer = SummaryWriter(str(folder), max_queue=0, flush_secs=10)
    try:
        yield log
    finally:
        with suppress(OSError):  # The checkpoint's own error says what went wrong.
            writer.close()
