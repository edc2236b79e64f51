"""NumPy files of one clip."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from typing import IO, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stgraph import Clip, StgraphError
from stgraph.data import File, NotInPieces, Piece, Reader, ReadOptions, choose_layout
from stgraph.limits import check_clip_size
from stgraph.skeleton import Detections
from stgraph.skeleton.clip import usual_up
from stgraph_datasets.readers.npy import ArrayStream
from stgraph_datasets.readers.padded import check_holds_joints, unpad, upright

FRAMES_A_PIECE = 2048


class NumpyReader(Reader):
    """NumPy: a `.npy` of keypoints, or a `.npz` with `keypoints`, `confidence` and `fps`."""

    suffixes = (".npy", ".npz")

    def read(self, file: File, options: ReadOptions) -> Clip:
        with _arrays(file, io.BytesIO(file.read_bytes())) as (array, scores, fps):
            if len(array.shape) != 5 or file.suffix == ".npz":
                clip = clip_of_array(array.whole(), scores.whole() if scores else None, options)
                return replace(clip, fps=fps)
            check_holds_joints(file.name)
            if array.shape[0] != 1:
                raise StgraphError(
                    f"it holds {array.shape[0]} clips, not one: give it as --dataset"
                )
            clip = unpad(array.whole()[0].transpose(3, 1, 2, 0), options)
            return replace(clip, up=upright([clip]))

    def read_pieces(self, file: File, options: ReadOptions) -> Iterator[Piece]:
        if not file.size:
            raise NotInPieces
        with file.open() as stream, _arrays(file, stream) as (array, scores, fps):
            shape = (1, *array.shape) if len(array.shape) == 3 else array.shape
            if array.fortran or len(shape) != 4 or shape[3] not in (2, 3, 4):
                raise NotInPieces
            if scores and (scores.fortran or shape[:3] not in (scores.shape, (1, *scores.shape))):
                raise NotInPieces
            persons, frames, joints, channels = shape
            check_clip_size(persons, frames, choose_layout(joints, options).num_joints)
            decided = msgspec.structs.replace(options, third=options.third or "depth")
            step, samples = _sampling_step(frames), []
            for person, start in product(range(persons), range(0, frames, FRAMES_A_PIECE)):
                frame = np.arange(start, min(start + FRAMES_A_PIECE, frames))
                values = array.take((len(frame), joints, channels))
                confidence = scores.take(values.shape[:2]) if scores else None
                clip = clip_of_array(values, confidence, decided)
                samples.append(values[frame % step == 0])
                confidence = None if clip.confidence is None else clip.confidence[0]
                found = Detections(
                    frame, clip.keypoints[0], confidence, np.full_like(frame, person)
                )
                yield Piece(found, frame[[0, -1]].tolist(), clip.layout, clip.up, fps)
            if samples and not scores:
                _check_third(np.concatenate(samples), options)


@contextmanager
def _arrays(
    file: File, content: IO[bytes]
) -> Iterator[tuple[ArrayStream, ArrayStream | None, float | None]]:
    """The keypoints and the confidence, both still to be read, and the frame rate."""
    if file.suffix != ".npz":
        yield ArrayStream(content), None, None
        return
    if not zipfile.is_zipfile(content):
        raise StgraphError("it is cut short, or is not a NumPy archive")
    with zipfile.ZipFile(content) as archive:
        members = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
        if "keypoints" not in members:
            raise StgraphError(f"it holds no keypoints: its arrays are {', '.join(members)}")
        arrays = {
            name: ArrayStream(archive.open(members[name]))
            for name in members.keys() & {"keypoints", "confidence", "fps"}
        }
        fps = float(arrays["fps"].whole().item()) if "fps" in arrays else None
        yield arrays["keypoints"], arrays.get("confidence"), fps


def clip_of_array(array: NDArray[Any], scores: NDArray[Any] | None, options: ReadOptions) -> Clip:
    """[persons, frames, joints, channels], perhaps without persons. A fourth is a confidence."""
    if array.ndim not in (3, 4) or array.shape[-1] not in (2, 3, 4):
        raise StgraphError(
            f"its array is {list(array.shape)}, not [persons, frames, joints, 2 or 3] "
            "(persons may be left out)"
        )
    array = array[None] if array.ndim == 3 else array
    layout = choose_layout(array.shape[2], options)
    check_clip_size(*array.shape[:3])
    array, channels = np.array(array, np.float32, order="C"), array.shape[3]
    if scores is None:
        _check_third(array[:, :: _sampling_step(array.shape[1])], options)
    if channels == 4 or (channels == 3 and options.third == "confidence"):
        array, scores = array[..., :-1], array[..., -1] if scores is None else scores
    if scores is not None:
        scores = np.array(scores[None] if scores.ndim == 2 else scores, np.float32, order="C")
    return Clip(
        array,
        layout,
        scores,
        usual_up(layout, array.shape[3]),
        layout_guessed=options.layout is None,
    )


def _sampling_step(frames: int) -> int:
    return frames // 1000 + 1


def _check_third(sample: NDArray[Any], options: ReadOptions) -> None:
    if sample.shape[-1] != 3 or options.third is not None:
        return
    finite = np.nan_to_num(sample, posinf=0, neginf=0)
    third = finite[..., 2]
    if third.any() and third.min() >= 0 and third.max() <= 1.5 and finite.max() > 50:
        raise StgraphError(
            "its third channel looks like a confidence beside pixels: say which it is with "
            "--set data.third=confidence or data.third=depth"
        )
