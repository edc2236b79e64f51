"""Kinetics-skeleton JSON, as released with ST-GCN."""

import re
from typing import Annotated

import numpy as np
from msgspec import Meta, Raw, Struct

from stgraph import Clip, StgraphError
from stgraph.data import File, Reader, ReadOptions, assemble_clip, choose_layout
from stgraph.skeleton import Detections
from stgraph_datasets.readers.json_files import decode, split_channels, stack_raw


class _Skeleton(Struct, gc=False):
    pose: Raw
    score: Raw


class _Frame(Struct, gc=False):
    frame_index: Annotated[int, Meta(gt=-(2**62), lt=2**62)]
    skeleton: tuple[_Skeleton, ...] = ()


class _Video(Struct):
    data: list[_Frame]
    label: str | None = None


class KineticsReader(Reader):
    """Kinetics-skeleton JSON: one file a clip, with a list of skeletons for each frame."""

    suffixes = (".json",)

    def claims(self, head: bytes) -> bool:
        return bool(re.search(rb'"data"\s*:\s*\[\s*(\]|\{\s*"(frame_index|skeleton)")', head))

    def read(self, file: File, options: ReadOptions) -> Clip:
        return read_labelled(file, options)[0]


def read_labelled(file: File, options: ReadOptions) -> tuple[Clip, str | None]:
    video = decode(file, _Video)
    numbers = [frame.frame_index for frame in video.data]
    if len(set(numbers)) < len(numbers):
        raise StgraphError("a frame_index stands twice")
    skeletons = [skeleton for frame in video.data for skeleton in frame.skeleton]
    joints = 18 if options.layout is None else options.layout.num_joints
    keypoints = split_channels(stack_raw([s.pose for s in skeletons], "poses", 2 * joints), 2)
    scores = stack_raw([s.score for s in skeletons], "scores", joints)
    if scores.shape != keypoints.shape[:2]:
        raise StgraphError(
            f"its poses have {keypoints.shape[1]} joints but {scores.shape[1]} scores"
        )
    layout = choose_layout(scores.shape[1], options, ["openpose18", "body25", "coco17"])
    frame = np.repeat(np.array(numbers, np.int64), [len(frame.skeleton) for frame in video.data])
    detections = Detections(frame, keypoints, scores)
    return assemble_clip(detections, numbers, layout, "-y", options), video.label
