"""The errors that a user can act on."""

from collections.abc import Iterable
from difflib import get_close_matches


class StgraphError(ValueError):
    """Bad input or settings. The command line prints it without a traceback."""


def unknown(what: str, name: str, known: Iterable[str], hint: str = "") -> StgraphError:
    """An error for a mistyped name, with the nearest known one or else all of them."""
    names = sorted(known)
    if close := get_close_matches(name.lower(), names, n=1):
        advice = f"Did you mean {close[0]!r}?"
    else:
        advice = f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
    return StgraphError(f"Unknown {what} {name!r}. {advice}\n{hint}".rstrip())


def check_format(what: object, found: object, newest: int) -> None:
    """Refuse a stored file whose format version this release does not know."""
    if not isinstance(found, int) or not 1 <= found <= newest:
        raise StgraphError(
            f"{what} has format {found}, and this stgraph reads formats up to {newest}. "
            "Upgrade stgraph to open it."
        )
