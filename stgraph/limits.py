"""What one clip may ask for. Input past these is refused before anything is allocated."""

from stgraph.errors import StgraphError

MAX_FILE_BYTES = 1 << 30
MAX_FRAMES = 1_000_000
MAX_FRAME_NUMBER = 10_000_000
MAX_PERSONS = 500
MAX_KEYPOINTS = 100_000_000  # persons x frames x joints
MAX_COORDINATE = 1e9


def check_limit(what: str, found: float, limit: float) -> None:
    if found > limit:
        raise StgraphError(f"{what} is {found:,.0f}, past the limit of {limit:,.0f}")


def check_frame_numbers(first: int, last: int) -> None:
    if first < 0:
        raise StgraphError(f"it has a negative frame number, {first}")
    check_limit("a frame number", last, MAX_FRAME_NUMBER)
    check_limit("the number of frames", last - first + 1, MAX_FRAMES)


def check_clip_size(persons: int, frames: int, joints: int) -> None:
    check_limit("the number of frames", frames, MAX_FRAMES)
    check_limit("the number of people", persons, MAX_PERSONS)
    check_limit("people x frames x joints", persons * frames * joints, MAX_KEYPOINTS)
