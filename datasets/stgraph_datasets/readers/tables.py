"""Keypoint tables: long, with a row a joint, or wide, with a row a skeleton."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stgraph import Clip, Layout, StgraphError, get_layout
from stgraph.data import File, NotInPieces, Piece, Reader, ReadOptions, choose_layout
from stgraph.limits import MAX_FRAME_NUMBER, MAX_KEYPOINTS, MAX_PERSONS, check_limit
from stgraph.skeleton import Detections, canonical_name
from stgraph.skeleton.catalogue import layout_names
from stgraph.skeleton.clip import usual_up
from stgraph.skeleton.layout import MAX_JOINTS
from stgraph.skeleton.tracking import Integers, listing_rank
from stgraph_datasets.readers.images import NumberedAlike, Numbering, frame_numbers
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
_NO_HEADER = "it holds no keypoints: no header has joint, x and y, or names like nose_x or x0"


class TableReader(Reader):
    """Keypoint tables in CSV: long (frame, joint, x, y) or wide (nose_x, nose_y or x0, y0)."""

    suffixes = (".csv", ".tsv")

    def read(self, file: File, options: ReadOptions) -> Clip:
        table = Table.read(file, _is_header, _NO_HEADER)
        survey = _Survey([table], options)
        return survey.piece(table, _Clock(frame_numbers).frames(table)).assemble(options)

    def read_pieces(self, file: File, options: ReadOptions) -> Iterator[Piece]:
        def numbered() -> Iterator[tuple[Table, Integers]]:
            clock = _Clock(NumberedAlike())
            for table in _whole_frames(Table.read_pieces(file, _is_header, _NO_HEADER)):
                yield table, clock.frames(table)

        if not file.size:
            raise NotInPieces
        # The first pass also finds rows that are out of order, before they can be misread.
        survey = _Survey((table for table, _ in numbered()), options)
        return starmap(survey.piece, numbered())


class _Survey:
    """What all the rows decide together: the joints, the axes that are filled, and the people."""

    def __init__(self, tables: Iterable[Table], options: ReadOptions) -> None:
        clips: set[str] = set()
        persons: set[str] = set()
        joints: set[str] = set()
        filled = {"x", "y"}  # A depth or a score may be blank throughout.
        for table in filter(len, tables):
            clips.update(table.distinct(column := table.find(*_CLIP))[0])
            if len(clips) > 1:
                raise StgraphError(
                    f"its column {column} names several clips: give each its own file"
                )
            persons.update(table.distinct(table.find(*_PERSON))[0])
            self.long = _is_long(table.cells.columns)
            named, self.columns = _long_axes(table) if self.long else _wide_axes(table)
            joints.update(named)
            for axis in self.columns.keys() - filled:
                if any(not np.isnan(table.numbers([name])).all() for name in self.columns[axis]):
                    filled.add(axis)
        if not joints:
            raise StgraphError("it has a header but no rows")
        self.joints = sorted(joints) if self.long else named
        self.axes = [axis for axis in self.columns if axis in filled]
        self.dimensions = 3 if "z" in filled and options.third != "confidence" else 2
        self.layout, self.places = _match_joints(self.joints, options)
        self.ids = _ids(sorted(persons))

    def piece(self, table: Table, frame: Integers) -> Piece:
        ids, layout = None, self.layout
        if column := table.find(*_PERSON):
            texts, places = table.distinct(column)
            ids = np.array([self.ids[text] for text in texts])[places]
        by_joint = zip(*(self.columns[axis] for axis in self.axes), strict=True)
        values = table.numbers([name for names in by_joint for name in names])
        if self.long:
            frame, ids, values = _from_long(table, frame, ids, values, self.joints)
        values = values.reshape(len(frame), len(self.joints), len(self.axes))
        check_limit("people x frames x joints", len(values) * layout.num_joints, MAX_KEYPOINTS)
        full = np.zeros((len(values), layout.num_joints, len(self.axes)), np.float32)
        full[:, self.places] = np.where(np.isnan(values).any(-1, keepdims=True), 0, values)
        confidence = full[..., -1] if len(self.axes) > self.dimensions else None
        detections = Detections(frame, full[..., : self.dimensions], confidence, ids)
        ends = [frame.min(), frame.max()]
        return Piece(detections, ends, layout, usual_up(layout, self.dimensions))


class _Clock:
    """Numbers the frames of one piece of a table after another."""

    def __init__(self, numbering: Numbering) -> None:
        self.numbering, self.counted = numbering, 0
        self.named: bool | None = None  # By names of images, or times of day.
        self.latest: Any = None

    def frames(self, table: Table) -> Integers:
        long = _is_long(table.cells.columns)
        if (column := table.find(*_FRAME, *_TIME)) is None:
            if long:
                raise StgraphError("it has a row for each joint, but no frame or time column")
            return self._count(np.arange(len(table)))
        texts, places = _filled(table, column)
        if self.named is None:
            self.named = bool(re.search(r"[A-Za-z:]", texts[0]))
        if self.named and column in _TIME:
            self._advance(min(texts), max(texts))
            return self._count(places)
        if self.named:
            check_limit("a frame number", max(numbers := self.numbering(texts)), MAX_FRAME_NUMBER)
            values = np.array(numbers)[places]
        else:
            values = table.numbers([column])[:, 0]
        if long or column in _TIME:
            self._advance(values.min(), values.max())
        if column in _TIME:
            return self._count(np.unique(values, return_inverse=True)[1])
        if (odd := np.flatnonzero(values != np.floor(values))).size:
            raise table.error(odd[0], f"{column} {texts[places[odd[0]]]!r} is not a whole number")
        check_limit("a frame number", np.abs(values).max(), MAX_FRAME_NUMBER)
        return values.astype(np.int64)

    def _count(self, ranks: Integers) -> Integers:
        frames = self.counted + ranks
        self.counted = int(frames.max()) + 1
        return frames

    def _advance(self, earliest: Any, latest: Any) -> None:
        """Times are ranked, and joints are gathered, only within a piece."""
        if self.latest is not None and not earliest > self.latest:
            raise NotInPieces
        self.latest = latest


def _whole_frames(tables: Iterable[Table]) -> Iterator[Table]:
    """The same rows, cut only where the frame changes."""
    held = None
    for table in filter(len, tables):
        if (column := table.find(*_FRAME, *_TIME)) is None:
            yield table
            continue
        table = table if held is None else held + table
        changes = np.flatnonzero(np.diff(table.distinct(column)[1])) + 1
        if len(changes):
            yield table[: changes[-1]]
        elif len(table) > MAX_PERSONS * MAX_JOINTS:
            raise NotInPieces
        held = table[changes.max(initial=0) :]
    if held is not None:
        yield held


def _filled(table: Table, column: str | None) -> tuple[list[str], Integers]:
    """`Table.distinct` of a column that may have no blank."""
    texts, places = table.distinct(column)
    if "" in texts:
        raise table.error(int((places == texts.index("")).argmax()), f"it has no {column}")
    return texts, places


def _is_header(names: Sequence[str]) -> bool:
    return _is_long(names) or len(_wide_columns(names)) > 1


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


def _long_axes(table: Table) -> tuple[list[str], dict[str, list[str]]]:
    """The joints in those rows, and the column of each axis."""
    names = {axis: table.find(axis) for axis in "xyz"} | {"score": table.find(*_SCORE)}
    joints = list(map(canonical_name, _filled(table, table.find(*_JOINT))[0]))
    return joints, {axis: [name] for axis, name in names.items() if name}


def _wide_axes(table: Table) -> tuple[list[str], dict[str, list[str]]]:
    """The joints, and for each axis their columns."""
    joints = _wide_columns(table.cells.columns)
    axes = [axis for axis in ("x", "y", "z", "score") if any(axis in c for c in joints.values())]
    for joint, columns in joints.items():
        if lacking := set(axes) - columns.keys():
            raise StgraphError(f"joint {joint} has no {min(lacking)} column, though others do")
    return list(joints), {axis: [columns[axis] for columns in joints.values()] for axis in axes}


def _ids(persons: list[str]) -> dict[str, int]:
    """Their own numbers if all have one, or else their places."""
    whole = [re.fullmatch(r"(-?\d{1,18})([.,]0*)?", text) for text in persons]
    numbers = [int(match[1]) for match in whole if match]
    return dict(zip(persons, numbers if all(whole) else range(len(persons)), strict=True))


def _from_long(
    table: Table,
    frame: Integers,
    ids: Integers | None,
    values: NDArray[np.float64],
    names: list[str],
) -> tuple[Integers, Integers | None, NDArray[np.float64]]:
    """Each skeleton's frame, id and values [skeletons, joints, axes], from those of each row."""
    texts, places = table.distinct(table.find(*_JOINT))
    joint = np.array([names.index(canonical_name(text)) for text in texts])[places]
    person = np.zeros_like(frame) if ids is None else np.unique(ids, return_inverse=True)[1]
    # Without ids, a joint's second row in a frame is a second person's.
    owner = np.unique(frame * (person.max() + 1) + person, return_inverse=True)[1]
    repeat = listing_rank(owner * len(names) + joint)
    key = owner * (repeat.max() + 1) + repeat
    _, first, skeleton = np.unique(key, return_index=True, return_inverse=True)
    check_limit("people x frames x joints", len(first) * len(names), MAX_KEYPOINTS)
    if repeat.any() and (ids is not None or (np.bincount(skeleton)[repeat[first] > 0] < 2).any()):
        row = int(repeat.argmax())
        raise table.error(row, f"joint {names[joint[row]]} stands twice in frame {frame[row]}")
    dense = np.full((len(first), len(names), values.shape[1]), np.nan)
    dense[skeleton, joint] = values
    return frame[first], None if ids is None else ids[first], dense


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
