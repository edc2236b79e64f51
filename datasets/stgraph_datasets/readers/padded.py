"""Clips as other toolboxes store them: padded to fixed frames and persons."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stgraph import Clip, StgraphError
from stgraph.data import ReadOptions, assemble_clip, choose_layout
from stgraph.limits import check_clip_size
from stgraph.skeleton import Detections, Up
from stgraph.skeleton.clip import Floats
from stgraph.skeleton.convert import canonical_name

_FLAT = ("openpose18", "coco17", "body25", "halpe26")  # With these, a third channel is a score.
_USUAL_IN_3D = ("ntu25", "kinect20")


def check_holds_joints(name: str) -> None:
    if match := re.search(r"_(bone|motion)\.npy$", name):
        raise StgraphError(f"it holds no keypoints, only {match[1]} vectors: use the joint file")


def padded_clip(
    array: NDArray[Any], scores: NDArray[Any] | None, options: ReadOptions, tracked: bool = False
) -> Clip:
    """[persons, frames, joints, channels], where people may change slots unless `tracked`."""
    if array.ndim != 4 or array.shape[3] not in (2, 3):
        raise StgraphError(f"a clip is {list(array.shape)}, not [persons, frames, joints, 2 or 3]")
    check_clip_size(*array.shape[:3])
    array = np.array(array, np.float32, order="C")
    flat = array.shape[3] == 2 or options.third == "confidence"
    usual = (*_FLAT, "hand21") if flat else (*_USUAL_IN_3D, "openpose18", "coco17", "hand21")
    layout = choose_layout(array.shape[2], options, usual)
    third = options.third or ("confidence" if layout.name in _FLAT and scores is None else "depth")
    if array.shape[3] == 3 and third == "confidence":
        array, scores = array[..., :2], array[..., 2]
    confidence = None if scores is None else np.array(scores, np.float32, order="C")
    clip = Clip(array, layout, confidence, "-y" if array.shape[3] == 2 else "y")
    person, frame = np.nonzero(clip.present)
    if options.as_listed or not len(frame) or (tracked and clip.dimensions == 3):
        return clip
    detections = Detections(
        frame, array[person, frame], None if confidence is None else confidence[person, frame]
    )
    return assemble_clip(detections, range(clip.frames), layout, clip.up, options)


def unpad(array: NDArray[Any], options: ReadOptions) -> Clip:
    """As `padded_clip`, without what padding added: zeros at the end, loops, a copied person."""
    if not options.as_listed and array.size:
        array = np.nan_to_num(array)
        if len(array) == 2 and np.array_equal(array[0], array[1]):
            array = array[:1]
        lengths = [_true_length(person) for person in array]
        array = array[:, : max(*lengths, 1)].copy()
        for person, length in zip(array, lengths, strict=True):
            person[length:] = 0
    return padded_clip(array, None, options)


def _true_length(person: Floats) -> int:
    frames = person.reshape(len(person), -1)
    filled = np.flatnonzero(frames.any(1))
    if not len(filled):
        return 0
    if filled[0] == 0 and filled[-1] == len(frames) - 1:
        for period in np.flatnonzero((frames[1:] == frames[0]).all(1)) + 1:
            if period > 1 and np.array_equal(frames[period:], frames[:-period]):
                return int(period)
    return int(filled[-1]) + 1


def upright(clips: Sequence[Clip]) -> Up:
    """The axis along which shoulders are mostly above hips: these files do not record it."""
    names = [canonical_name(name) for name in clips[0].layout.joints]
    if not {"l_shoulder", "l_hip"} <= set(names):
        return clips[0].up
    ends = [names.index("l_shoulder"), names.index("l_hip")]
    rise = np.zeros(3)
    for clip in clips:
        trunks = clip.keypoints[:, :, ends][clip.valid[:, :, ends].all(-1)]
        rise[: clip.dimensions] += (trunks[:, 0] - trunks[:, 1]).sum(0)
    axes: dict[Up, float] = {clips[0].up: 0.0, "y": rise[1], "-y": -rise[1], "z": rise[2]}
    return max(axes, key=axes.__getitem__)
