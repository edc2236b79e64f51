"""NTU RGB+D's `.skeleton` text."""

import codecs
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import simdjson
from numpy.lib.stride_tricks import sliding_window_view

from stgraph import Clip, StgraphError
from stgraph.data import File, Reader, ReadOptions, assemble_clip, choose_layout
from stgraph.limits import MAX_FRAMES, check_limit
from stgraph.skeleton import Detections
from stgraph.skeleton.clip import Floats
from stgraph.skeleton.tracking import Integers

_FPS = 30.0
_JOINT_FIELDS = 12
_HEAD = 48  # Bytes that hold a line's x, y and z as Kinect writes them.
_PADDING = b"\n" + b" " * _HEAD
_BEYOND = np.arange(_HEAD) > np.arange(_HEAD)[:, None]
# CTR-GCN's thresholds for a false body: its frames, width over height, and share of such frames.
_BRIEF, _WIDE, _MOSTLY = 11, 0.8, 0.69754


class NtuReader(Reader):
    """NTU RGB+D `.skeleton`: bodies are followed by id, and false ones are dropped."""

    suffixes = (".skeleton",)

    def read(self, file: File, options: ReadOptions) -> Clip:
        frames, detections = _parse(file.read_bytes())
        layout = choose_layout(detections.keypoints.shape[1], options, ["ntu25"])
        clip = replace(assemble_clip(detections, range(frames), layout, "y", options), fps=_FPS)
        return clip if options.as_listed or clip.persons < 2 else _join_ids(_drop_false(clip))


class _Lines:
    """A text's non-blank lines, found without making an object of each."""

    def __init__(self, content: bytes) -> None:
        content = content.removeprefix(codecs.BOM_UTF8)
        self.content = (content if b"\n" in content else content.replace(b"\r", b"\n")) + _PADDING
        self.codes = np.frombuffer(self.content, np.uint8)
        ends = np.flatnonzero(self.codes == ord("\n"))
        starts = np.concatenate([[0], ends[:-1] + 1])
        kept = self.codes[starts] > ord(" ")
        for line in np.flatnonzero(~kept).tolist():
            kept[line] = bool(self.content[starts[line] : ends[line]].strip())
        self.starts, self.ends = starts[kept], ends[kept]
        self._from, self._to = self.starts.data, self.ends.data  # Quicker to index one by one.

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, line: int) -> bytes:
        return self.content[self._from[line] : self._to[line]]

    def count(self, line: int) -> int:
        if not (digits := self[line].strip()).isdigit():
            raise StgraphError(
                f"it has {digits[:40].decode('latin1')!r} where a count should stand"
            )
        return int(digits)

    def points(self, lines: Integers) -> Floats:
        """The first three numbers of those lines: [lines, 3].

        Nine more follow them, and parsing those would double the time. So the lines' beginnings
        are cut out and given to simdjson; NumPy reads what JSON cannot spell, such as NaN.
        """
        starts = self.starts[lines]
        heads = sliding_window_view(self.codes, _HEAD)[starts].ravel()
        blank = heads <= ord(" ")
        stops = np.flatnonzero(blank[1:] > blank[:-1]) + 1  # Just after each field.
        rows = np.arange(len(lines)) * _HEAD
        stops = stops.take(np.searchsorted(stops, rows + 1) + np.arange(3)[:, None], mode="clip")
        widths = stops[2] - rows
        if (widths < np.minimum(_HEAD, self.ends[lines] - starts)).all():
            heads[stops] = ord(",")
            np.putmask(heads, _BEYOND.take(widths, 0), ord(" "))
            with suppress(ValueError, TypeError, RuntimeError):
                parsed: Any = simdjson.Parser().parse(b"[%b0]" % heads.data)
                return (
                    np.frombuffer(parsed.as_buffer(of_type="d"))[:-1]
                    .reshape(len(lines), 3)
                    .astype(np.float32)
                )
        texts = [self[line] for line in lines.tolist()]
        return np.loadtxt(texts, np.float32, comments=None, usecols=(0, 1, 2), ndmin=2)


def _parse(content: bytes) -> tuple[int, Detections]:
    lines, at = _Lines(content), 1
    frame_of, ids, first_joints, counts = [], [], [], set()
    try:
        check_limit("the number of frames", frames := lines.count(0), MAX_FRAMES)
        for frame in range(frames):
            bodies, at = lines.count(at), at + 1
            for _ in range(bodies):
                frame_of.append(frame)
                ids.append(int(lines[at].split(None, 1)[0]))  # Too large for a float to keep.
                counts.add(joints := lines.count(at + 1))
                first_joints.append(at + 2)
                at += 2 + joints
        whole = len(lines[at - 1].split()) >= (_JOINT_FIELDS if frames - 1 in frame_of[-1:] else 1)
    except (IndexError, OverflowError):
        whole = False
    if not whole:
        raise StgraphError("it is cut short: it ends before the frames that it announces")
    if at < len(lines):
        raise StgraphError(f"it goes on after the {frames} frames that it announces")
    if len(counts) > 1:
        raise StgraphError(f"its bodies differ in their number of joints: {sorted(counts)}")
    joint_lines = np.array(first_joints, np.int64)[:, None] + np.arange(max(counts, default=25))
    points = lines.points(joint_lines.ravel()) if joint_lines.size else np.zeros(0, np.float32)
    identities = np.array(ids, np.uint64).astype(np.int64)
    keypoints = points.reshape(*joint_lines.shape, 3)
    return frames, Detections(np.array(frame_of, np.int64), keypoints, None, identities)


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
