"""NTU RGB+D's `.skeleton` text."""

from dataclasses import replace
from functools import lru_cache
from itertools import filterfalse

import numpy as np

from stgraph import Clip, StgraphError
from stgraph.data import File, Reader, ReadOptions, assemble_clip, choose_layout
from stgraph.limits import MAX_FRAMES, check_limit
from stgraph.skeleton import Detections

_FPS = 30.0
_JOINT_FIELDS = 12
# CTR-GCN's thresholds for a false body: its frames, width over height, and share of such frames.
_BRIEF, _WIDE, _MOSTLY = 11, 0.8, 0.69754


class NtuReader(Reader):
    """NTU RGB+D `.skeleton`: bodies are followed by id, and false ones are dropped."""

    suffixes = (".skeleton",)

    def read(self, file: File, options: ReadOptions) -> Clip:
        frames, detections = _parse(file.read_text())
        layout = choose_layout(detections.keypoints.shape[1], options, ["ntu25"])
        clip = replace(assemble_clip(detections, range(frames), layout, "y", options), fps=_FPS)
        return clip if options.as_listed or clip.persons < 2 else _join_ids(_drop_false(clip))


def _parse(text: str) -> tuple[int, Detections]:
    lines = list(filterfalse(str.isspace, filter(None, text.splitlines())))
    frame_of, ids, joint_lines, counts, at = [], [], [], set(), 1
    try:
        check_limit("the number of frames", frames := _count(lines[0]), MAX_FRAMES)
        for frame in range(frames):
            bodies, at = _count(lines[at]), at + 1
            for _ in range(bodies):
                frame_of.append(frame)
                ids.append(int(lines[at].split(None, 1)[0]))  # Too large for a float to keep.
                counts.add(joints := _count(lines[at + 1]))
                joint_lines += lines[at + 2 : (at := at + 2 + joints)]
        cut_short = (
            at > len(lines) or (bodies and len(lines[-1].split()) < _JOINT_FIELDS)
            if frames
            else False
        )
    except IndexError:
        cut_short = True
    if cut_short:
        raise StgraphError("it is cut short: it ends before the frames that it announces")
    if at < len(lines):
        raise StgraphError(f"it goes on after the {frames} frames that it announces")
    if len(counts) > 1:
        raise StgraphError(f"its bodies differ in their number of joints: {sorted(counts)}")
    points = np.zeros((0, 3), np.float32)
    if joint_lines:
        points = np.loadtxt(joint_lines, np.float32, comments=None, usecols=(0, 1, 2), ndmin=2)
    keypoints = points.reshape(len(ids), max(counts, default=25), 3)
    identities = np.array(ids, np.uint64).astype(np.int64)
    return frames, Detections(np.array(frame_of, np.int64), keypoints, None, identities)


@lru_cache(maxsize=256)
def _count(line: str) -> int:
    if not (digits := line.strip()).isdecimal():
        raise StgraphError(f"it has {digits[:40]!r} where a count should stand")
    return int(digits)


def _drop_false(clip: Clip) -> Clip:
    """Kinect takes furniture for people. A false body is brief or wide, beside one that is not."""
    present = clip.present
    length = present.sum(1)
    extent = np.ptp(np.nan_to_num(clip.keypoints), axis=2)
    wide = ((extent[..., 0] > _WIDE * extent[..., 1]) & present).sum(1) >= _MOSTLY * length
    brief = (length <= _BRIEF) & (2 * length < length.max())
    accompanied = (present & (present.sum(0) > 1)).sum(1) > 1
    false = accompanied & (brief | (wide & (~wide & ~brief).any()))
    kept = sorted(np.flatnonzero(~false).tolist(), key=lambda person: -length[person])
    return replace(clip.select(kept), false_bodies=int(false.sum()))


def _join_ids(clip: Clip) -> Clip:
    """One person can get a new id midway: bodies that share at most a frame are one."""
    present, keypoints = clip.present.copy(), clip.keypoints.copy()
    kept: list[int] = []
    for person in range(clip.persons):
        earlier = next((k for k in kept if _follow(present[k], present[person])), None)
        if earlier is None:
            kept.append(person)
        else:
            new = present[person] & ~present[earlier]
            keypoints[earlier, new] = keypoints[person, new]
            present[earlier] |= new
    return replace(clip, keypoints=keypoints).select(kept)


def _follow(a: np.ndarray, b: np.ndarray) -> bool:
    first, second = sorted(map(np.flatnonzero, (a, b)), key=lambda frames: frames[0])
    return bool(first[-1] < second[0] or (first[0] < first[-1] == second[0] < second[-1]))
