"""Unpickling that can build only containers and arrays of numbers or text."""

import collections
import pickle
import pickletools
from collections.abc import Callable
from typing import Any

import numpy as np

from stgraph import StgraphError
from stgraph.data import File
from stgraph.limits import check_limit

MAX_PICKLE_BYTES = 16 << 30


class _Dtype:
    """Takes a pickled dtype's kind and byte order, and nothing else of its state."""

    def __init__(self, code: str, *flags: object) -> None:
        self.dtype = np.dtype(code)
        if self.dtype.kind not in "biufSU":
            raise StgraphError(f"it holds an array of {self.dtype}, and only numbers are read")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array(np.ndarray):
    def __setstate__(self, state: Any) -> None:
        version, shape, kind, fortran, content = state
        content = _bytes(content)
        np.frombuffer(content, kind.dtype).reshape(shape)  # Fails unless the bytes are all there.
        super().__setstate__((version, shape, kind.dtype, fortran, content))


def _bytes(content: str | bytes, encoding: str = "latin1") -> bytes:
    return content.encode("latin1") if isinstance(content, str) else memoryview(content).tobytes()


def _from_buffer(content: bytes, kind: _Dtype, shape: tuple[int, ...], order: Any) -> object:
    return np.frombuffer(content, kind.dtype).reshape(shape, order=order)


_ALLOWED: dict[str, Callable[..., object]] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": lambda: None,  # Only ever an argument of `_reconstruct`.
    "numpy._core.multiarray._reconstruct": lambda *_: _Array(0),
    "numpy._core.multiarray.scalar": lambda kind, raw: np.frombuffer(
        _bytes(raw), kind.dtype
    ).item(),
    "numpy._core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": _bytes,
    "builtins.bytes": lambda: b"",
    "builtins.set": set,
    "builtins.frozenset": frozenset,
    "collections.OrderedDict": collections.OrderedDict,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core").replace("__builtin__", "builtins")
        if (allowed := _ALLOWED.get(f"{module}.{name}")) is None:
            raise StgraphError(
                f"it asks for {module}.{name}, but a pickle may hold only containers and arrays"
            )
        return lambda *arguments: allowed(*arguments)  # A wrapper, so that BUILD cannot alter it.


def unpickle(file: File) -> object:
    check_limit("its size in bytes", file.size, MAX_PICKLE_BYTES)
    if not file.size:
        raise StgraphError("the file is empty")
    with file.open() as stream:
        try:
            for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
                # The unpickler would make room for whatever memo index it is given.
                if opcode.name.endswith("PUT") and int(argument or 0) > count + 256:
                    raise ValueError
        except (ValueError, MemoryError, OverflowError):
            raise StgraphError("it is cut short, or is not a pickle") from None
        stream.seek(0)
        return _Unpickler(stream, encoding="latin1").load()
