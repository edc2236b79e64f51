"""Reading `.npy` streams: the header first, so that nothing is allocated on its word alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from stgraph import StgraphError
from stgraph.limits import MAX_KEYPOINTS, check_limit


@dataclass
class ArrayStream:
    stream: IO[bytes]

    def __post_init__(self) -> None:
        formats = np.lib.format
        try:
            old = formats.read_magic(self.stream) == (1, 0)
            read = formats.read_array_header_1_0 if old else formats.read_array_header_2_0
            self.shape, self.fortran, self.dtype = read(self.stream)
        except ValueError:
            raise StgraphError("it is cut short, or is not a NumPy array") from None
        if self.dtype.kind not in "biuf":
            raise StgraphError(f"it holds no keypoints: its array is of {self.dtype}, not numbers")

    def whole(self) -> NDArray[Any]:
        return self.take(self.shape)

    def rows(self) -> Iterator[NDArray[Any]]:
        """One entry of the first axis at a time, in constant memory."""
        if self.fortran:
            return iter(self.whole())
        return (self.take(self.shape[1:]) for _ in range(self.shape[0]))

    def take(self, shape: tuple[int, ...]) -> NDArray[Any]:
        """The next values."""
        check_limit("the number of values in its array", math.prod(shape), 4 * MAX_KEYPOINTS)
        content = self.stream.read(size := math.prod(shape) * self.dtype.itemsize)
        if len(content) < size:
            raise StgraphError(f"it is cut short: it ends before its {list(self.shape)} array does")
        return np.frombuffer(content, self.dtype).reshape(shape, order="F" if self.fortran else "C")
