"""NumPy files of one clip."""

import io
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stgraph import Clip, StgraphError
from stgraph.data import File, Reader, ReadOptions, choose_layout
from stgraph.limits import check_clip_size
from stgraph.skeleton.clip import usual_up
from stgraph_datasets.readers.npy import ArrayStream
from stgraph_datasets.readers.padded import check_holds_joints, unpad, upright


class NumpyReader(Reader):
    """NumPy: a `.npy` of keypoints, or a `.npz` with `keypoints`, `confidence` and `fps`."""

    suffixes = (".npy", ".npz")

    def read(self, file: File, options: ReadOptions) -> Clip:
        content = io.BytesIO(file.read_bytes())
        if file.suffix == ".npz":
            return _read_archive(content, options)
        array = ArrayStream(content)
        if len(array.shape) != 5:
            return clip_of_array(array.whole(), None, options)
        check_holds_joints(file.name)
        if array.shape[0] != 1:
            raise StgraphError(f"it holds {array.shape[0]} clips, not one: give it as --dataset")
        clip = unpad(array.whole()[0].transpose(3, 1, 2, 0), options)
        return replace(clip, up=upright([clip]))


def _read_archive(content: io.BytesIO, options: ReadOptions) -> Clip:
    if not zipfile.is_zipfile(content):
        raise StgraphError("it is cut short, or is not a NumPy archive")
    with zipfile.ZipFile(content) as archive:
        members = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
        if "keypoints" not in members:
            raise StgraphError(f"it holds no keypoints: its arrays are {', '.join(members)}")
        arrays = {
            name: ArrayStream(archive.open(members[name])).whole()
            for name in members.keys() & {"keypoints", "confidence", "fps"}
        }
    clip = clip_of_array(arrays["keypoints"], arrays.get("confidence"), options)
    return replace(clip, fps=float(arrays["fps"].item())) if "fps" in arrays else clip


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
    if channels == 3 and scores is None and options.third is None and _third_is_score(array):
        raise StgraphError(
            "its third channel looks like a confidence beside pixels: say which it is with "
            "--set data.third=confidence or data.third=depth"
        )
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


def _third_is_score(array: NDArray[np.float32]) -> bool:
    finite = np.nan_to_num(array[:, :: array.shape[1] // 1000 + 1], posinf=0, neginf=0)
    third = finite[..., 2]
    return bool(third.any() and third.min() >= 0 and third.max() <= 1.5 and finite.max() > 50)
