"""The frames that the names of images stand for."""

import re
from collections.abc import Callable, Collection

from stgraph.data import NotInPieces
from stgraph.data.store_writer import natural_order

Numbering = Callable[[Collection[str]], list[int]]


def frame_numbers(images: Collection[str]) -> list[int]:
    """The last number in each name or, if those do not tell the images apart, their order."""
    numbers = [int(match[1]) for match in map(_last_number, images) if match]
    if len(set(numbers)) == len(images):
        return numbers
    places = {name: place for place, name in enumerate(sorted(images, key=natural_order))}
    return [places[name] for name in images]


class NumberedAlike:
    """`frame_numbers` for some images at a time, if all names differ in their numbers alone."""

    def __init__(self) -> None:
        self._rests: set[str] = set()

    def __call__(self, images: Collection[str]) -> list[int]:
        matches = [match for match in map(_last_number, images) if match]
        self._rests |= {m.string[: m.start(1)] + "#" + m.string[m.end(1) :] for m in matches}
        numbers = [int(match[1]) for match in matches]
        if len(self._rests) > 1 or len(set(numbers)) < len(images):
            raise NotInPieces
        return numbers


def _last_number(name: str) -> re.Match[str] | None:
    return re.search(r"(\d+)\D*$", re.sub(r"\.[A-Za-z]\w*$", "", name))
