"""Keypoint tables: long, with a row a joint, or wide, with a row a skeleton."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stgraph import Clip, Layout, StgraphError, get_layout
from stgraph.data import File, Reader, ReadOptions, assemble_clip, choose_layout
from stgraph.limits import MAX_FRAME_NUMBER, MAX_KEYPOINTS, check_limit
from stgraph.skeleton import Detections, canonical_name
from stgraph.skeleton.catalogue import layout_names
from stgraph.skeleton.clip import usual_up
from stgraph.skeleton.tracking import Integers, listing_rank
from stgraph_datasets.readers.alphapose import frame_numbers
from stgraph_datasets.table import Table

_NUMBERED = ("", "_number", "_id", "_index", "_idx", "_num", "_no")
_FRAME = [f"frame{end}" for end in _NUMBERED] + ["image", "image_id"]
_TIME = ("timestamp", "time", "t", "timestamp_ms", "time_ms", "time_s", "seconds")
_JOINT_WORDS = ("landmark", "joint", "keypoint", "body_part", "bodypart", "point", "lm", "kp")
_JOINT = [word + end for word in _JOINT_WORDS for end in ("_name", *_NUMBERED)]
_JOINT += ["name", "id", "index", "idx"]
_PERSON = [w + end for w in ("track", "person", "body", "pose", "individual") for end in _NUMBERED]
_SCORE = ("visibility", "confidence", "score", "likelihood", "conf", "vis", "v", "c")
_CLIP = ("video", "video_id", "video_name", "clip", "clip_id")
_AXIS = "|".join(("x", "y", "z", *_SCORE))
_WIDE = re.compile(rf"(?P<a>.*\d|.+(?=_))_?(?P<b>{_AXIS})|(?P<c>{_AXIS})(?:_|(?=\d))(?P<d>.+)")


class TableReader(Reader):
    """Keypoint tables in CSV: long (frame, joint, x, y) or wide (nose_x, nose_y or x0, y0)."""

    suffixes = (".csv", ".tsv")

    def read(self, file: File, options: ReadOptions) -> Clip:
        table = Table.read(
            file,
            lambda names: _is_long(names) or len(_wide_columns(names)) > 1,
            "it holds no keypoints: no header has joint, x and y, or names like nose_x or x0",
        )
        if (column := table.find(*_CLIP)) and len(set(table.texts(column))) > 1:
            raise StgraphError(f"its column {column} names several clips: give each its own file")
        if not len(table):
            raise StgraphError("it has a header but no rows")
        frame, ids = _frames(table), _ids(table)
        if _is_long(table.cells.columns):
            frame, ids, values, joints, axes = _from_long(table, frame, ids)
        else:
            frame = np.arange(len(table)) if frame is None else frame
            values, joints, axes = _from_wide(table)
        layout, places = _match_joints(joints, options)
        check_limit("people x frames x joints", len(values) * layout.num_joints, MAX_KEYPOINTS)
        full = np.zeros((len(values), layout.num_joints, len(axes)), np.float32)
        full[:, places] = np.where(np.isnan(values).any(-1, keepdims=True), 0, values)
        dimensions = 3 if "z" in axes and options.third != "confidence" else 2
        confidence = full[..., -1] if len(axes) > dimensions else None
        up = usual_up(layout, dimensions)
        detections = Detections(frame, full[..., :dimensions], confidence, ids)
        return assemble_clip(detections, [frame.min(), frame.max()], layout, up, options)


def _is_long(names: Sequence[str]) -> bool:
    return {"x", "y"} <= set(names) and any(name in names for name in _JOINT)


def _wide_columns(names: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each joint that has an x and a y: its column for each axis."""
    joints: dict[str, dict[str, str]] = {}
    for name in names:
        if match := _WIDE.fullmatch(name):
            axis = match["b"] or match["c"]
            columns = joints.setdefault(match["a"] or match["d"], {})
            columns.setdefault("score" if axis in _SCORE else axis, name)
    return {joint: axes for joint, axes in joints.items() if {"x", "y"} <= axes.keys()}


def _frames(table: Table) -> Integers | None:
    if (column := table.find(*_FRAME, *_TIME)) is None:
        return None
    texts = table.texts(column)
    if "" in texts:
        raise table.error(texts.index(""), f"it has no {column}")
    if re.search(r"[A-Za-z:]", texts[0]):  # Names of images, or times of day.
        distinct = list(dict.fromkeys(texts))
        numbers = range(len(distinct)) if column in _TIME else frame_numbers(distinct)
        check_limit("a frame number", max(numbers), MAX_FRAME_NUMBER)
        return np.array(list(map(dict(zip(distinct, numbers, strict=True)).get, texts)))
    values = table.numbers([column])[:, 0]
    if column in _TIME:
        return np.unique(values, return_inverse=True)[1]
    if (odd := np.flatnonzero(values != np.floor(values))).size:
        raise table.error(odd[0], f"{column} {texts[odd[0]]!r} is not a whole number")
    check_limit("a frame number", np.abs(values).max(), MAX_FRAME_NUMBER)
    return values.astype(np.int64)


def _ids(table: Table) -> Integers | None:
    if (column := table.find(*_PERSON)) is None:
        return None
    distinct, inverse = np.unique(table.texts(column), return_inverse=True)
    whole = [re.fullmatch(r"(-?\d{1,18})([.,]0*)?", text) for text in distinct]
    numbers = [int(match[1]) for match in whole if match]
    return np.array(numbers)[inverse] if len(numbers) == len(distinct) else inverse


def _from_long(
    table: Table, frame: Integers | None, ids: Integers | None
) -> tuple[Integers, Integers | None, NDArray[np.float64], list[str], list[str]]:
    """Each skeleton's frame, id and values [skeletons, joints, axes], with those two's names."""
    if frame is None:
        raise StgraphError("it has a row for each joint, but no frame or time column")
    axes = [axis for axis in ("x", "y", "z", table.find(*_SCORE)) if axis and table.find(axis)]
    names, joint = np.unique(table.texts(table.find(*_JOINT)), return_inverse=True)
    names, merged = np.unique([canonical_name(name) for name in names], return_inverse=True)
    joint, values = merged[joint], table.numbers(axes)
    person = np.zeros_like(frame) if ids is None else ids
    # Without ids, a joint's second row in a frame is a second person's.
    owner = np.unique(np.stack([frame, person], 1), axis=0, return_inverse=True)[1].ravel()
    repeat = listing_rank(owner * len(names) + joint)
    key = owner * (repeat.max() + 1) + repeat
    _, first, skeleton = np.unique(key, return_index=True, return_inverse=True)
    check_limit("people x frames x joints", len(first) * len(names), MAX_KEYPOINTS)
    if repeat.any() and (ids is not None or (np.bincount(skeleton)[repeat[first] > 0] < 2).any()):
        row = int(repeat.argmax())
        raise table.error(row, f"joint {names[joint[row]]} stands twice in frame {frame[row]}")
    dense = np.full((len(first), len(names), len(axes)), np.nan)
    dense[skeleton, joint] = values
    return frame[first], None if ids is None else ids[first], *_used(dense, names.tolist(), axes)


def _from_wide(table: Table) -> tuple[NDArray[np.float64], list[str], list[str]]:
    joints = _wide_columns(table.cells.columns)
    axes = [axis for axis in ("x", "y", "z", "score") if any(axis in c for c in joints.values())]
    for joint, columns in joints.items():
        if lacking := set(axes) - columns.keys():
            raise StgraphError(f"joint {joint} has no {min(lacking)} column, though others do")
    values = table.numbers([columns[axis] for columns in joints.values() for axis in axes])
    return _used(values.reshape(len(table), len(joints), len(axes)), list(joints), axes)


def _used(
    values: NDArray[np.float64], joints: list[str], axes: list[str]
) -> tuple[NDArray[np.float64], list[str], list[str]]:
    """Without a depth or a score that is blank throughout."""
    kept = [
        index for index in range(len(axes)) if index < 2 or not np.isnan(values[..., index]).all()
    ]
    return values[..., kept], joints, [axes[index] for index in kept]


def _match_joints(joints: list[str], options: ReadOptions) -> tuple[Layout, list[int]]:
    """The layout, and the place in it of each of the table's joints."""
    bare = [re.sub(r"^(pose_)?(landmark|keypoint)_", "", canonical_name(name)) for name in joints]
    numbers = [re.fullmatch(r"([a-z_]*?)_?(\d+)(_0+)?", name) for name in bare]
    if all(numbers) and len({match[1] for match in numbers if match}) == 1:
        places = [int(match[2]) for match in numbers if match]
        places = [place - (min(places) == 1) for place in places]
        return choose_layout(max(places) + 1, options, ["mediapipe33"]), places
    wanted = list(map(canonical_name, bare))
    known = sorted(map(get_layout, layout_names()), key=lambda layout: layout.num_joints)
    best: tuple[list[str], Layout] | None = None
    for layout in filter(None, [options.layout, *known, options.likely]):
        names = list(map(canonical_name, layout.joints))
        if not (strange := [name for name in wanted if name not in names]):
            return layout, list(map(names.index, wanted))
        best = (strange, layout) if best is None or len(strange) < len(best[0]) else best
    assert best is not None
    raise StgraphError(
        f"no layout has all its joints (the nearest, {best[1]}, lacks {', '.join(best[0][:5])}): "
        "give a layout file with --layout"
    )
