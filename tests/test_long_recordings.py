"""Reading in pieces gives what reading whole does. Pieces and stretches are made tiny for it."""

import json
import tracemalloc
from pathlib import Path

import msgspec
import numpy as np
import pytest

import stgraph
import support
from stgraph import StgraphError, get_layout
from stgraph.data import ReadOptions, long_clip
from stgraph.data.long_clip import LongClip
from stgraph.data.reading import naming, recordings_at
from stgraph.inference.segments import segments
from stgraph.skeleton import tracking
from stgraph_datasets import table
from stgraph_datasets.readers import arrays, frames, json_pieces
from support import dump, people

JOINTS = {"openpose": 25, "alphapose_open": 18, "kinetics": 18, "npz": 26}
JSON = ["alphapose", "alphapose_open", "mmpose", "mmpose_demo", "mmskeleton", "kinetics"]
FORMATS = [*JSON, "openpose", "mmpose_images", "npz", "long", "wide"]


@pytest.fixture(autouse=True)
def _tiny_pieces(monkeypatch):
    for module, name, size in (
        (table, "BYTES_A_PIECE", 9000),
        (json_pieces, "BYTES_A_PIECE", 3000),
        (frames, "FILES_A_PIECE", 7),
        (arrays, "FRAMES_A_PIECE", 11),
        (tracking, "STRETCH", 16),
        (long_clip, "STRETCH", 16),
    ):
        monkeypatch.setattr(module, name, size)


def comings_and_goings(joints=17):
    """Three people, the longest seen last. All are away for a while, and at the start."""
    points, scores = people(0, 3, frames=90, joints=joints)
    scores[0, :40] = scores[0, 70:] = scores[1, 10:20] = scores[:, :9] = scores[:, 45:65] = 0
    scores[2, ::5, 3] = 0
    return points * (scores[..., None] > 0), scores


def written(name):
    points, scores = comings_and_goings(JOINTS.get(name, 17))
    return getattr(support, f"write_{name}")(Path("long"), points, scores)


def reading(path, **options):
    return recordings_at(Path(path))[0].read_long(ReadOptions(**options))


def assert_as_whole(path, in_pieces=True, **options):
    whole = stgraph.read(path, **options)
    (_, long, _), cuts = (
        next(held := reading(path, **options)),
        [(0, 999, 1), (13, 50, 1), (0, 99, 7)],
    )
    assert isinstance(long, LongClip) == in_pieces
    assert (long.frames, long.fps) == (whole.frames, whole.fps)
    assert np.array_equal(long.sightings, whole.sightings) and np.array_equal(
        long.spans, whole.spans
    )
    assert [*map(long.track_id, range(long.persons))] == [
        *map(whole.track_id, range(whole.persons))
    ]
    for persons in (list(range(whole.persons)), [whole.persons - 1]):
        for cut in cuts:
            ours, theirs = (
                one.select(np.flatnonzero(one.sightings).tolist())
                for one in (long.select(persons).cut(*cut), whole.select(persons).cut(*cut))
            )
            assert np.array_equal(ours.keypoints, theirs.keypoints)
            assert np.array_equal(ours.confidence, theirs.confidence)
            for detail in ("layout", "up", "first_frame", "image_size"):
                assert getattr(ours, detail) == getattr(theirs, detail)
    held.close()


@pytest.mark.parametrize("name", FORMATS)
def test_pieces_make_the_same_clip(name):
    assert_as_whole(written(name), fps=25)


def test_pieces_take_the_users_options():
    assert_as_whole(written("openpose"), layout=get_layout("coco17"))
    points, scores = comings_and_goings(18)
    path = support.write_npy(Path("a"), np.concatenate([points, scores[..., None]], -1))
    assert_as_whole(path, third="confidence", up="y")
    with pytest.raises(StgraphError, match="looks like a confidence"):
        next(reading(path))
    np.savez_compressed("b.npz", keypoints=points[2], confidence=scores[2], fps=12)
    assert_as_whole("b.npz")


def test_people_are_followed_from_stretch_to_stretch():
    points, scores = comings_and_goings()
    points[1, :, :, 0] += np.linspace(0, 300, 90, dtype=np.float32)[:, None] * (scores[1] > 0)
    scores[:, 45:65] = scores[:, 44:45]  # Nobody leaves in the middle, but 1 does early on.
    points[:, 45:65] = points[:, 44:45]
    for _, long, _ in reading(support.write_alphapose(Path("a"), points, scores)):
        assert np.array_equal(long.cut(0, 90).keypoints, points[::-1, 9:])


def first_cell(change):
    def rewrite(header, rows):
        cells = (row.split(",", 1) for row in rows)
        return [header, *(f"{change(int(first))},{rest}" for first, rest in cells)]

    return rewrite


def timed(change):
    return lambda header, rows: first_cell(change)(header.replace("frame", "time"), rows)


@pytest.mark.parametrize("name", ["long", "wide"])
@pytest.mark.parametrize(
    "change",
    [
        first_cell(lambda frame: f"take 2 {frame + 1000}.jpg"),
        timed(lambda frame: frame / 30),
        timed(lambda frame: f"00:{frame // 30:02}.{frame % 30:02}"),
        lambda header, rows: [f'{line},"a note\r\nin two lines"' for line in [header, *rows]],
        lambda header, rows: [
            "\N{BYTE ORDER MARK}Poses\r",
            *(line.replace(",", ";").replace(".", ",") + "\r\n" for line in [header, *rows]),
        ],
    ],
)
def test_tables_in_pieces_as_people_save_them(name, change):
    header, *rows = (path := written(name)).read_text().splitlines()
    assert_as_whole(dump(path, "\n".join(change(header, rows))))


def test_what_a_table_shows_only_late_holds_for_all_of_it():
    header, *rows = (path := written("long")).read_text().splitlines()
    rows = [row for row in rows if int(row.split(",")[0]) > 80 or "NOSE" not in row]
    depths = ["1.5" * (int(row.split(",")[0]) > 80) for row in rows]
    assert_as_whole(
        dump(path, "\n".join([header + ",z", *map(",".join, zip(rows, depths, strict=True))]))
    )
    header, *rows = (path := written("wide")).read_text().splitlines()
    rows[-1] = rows[-1].replace(f",{rows[-1].split(',')[1]},", ",guest,", 1)
    assert_as_whole(dump(path, "\n".join([header, *rows[::-1]])))


def test_json_in_pieces_as_python_and_windows_save_it():
    content = json.loads((path := written("alphapose")).read_text())
    for entry in content:
        entry["keypoints"][:3] = np.nan, -np.inf, 1
    assert_as_whole(dump(path, "\N{BYTE ORDER MARK}" + json.dumps(content, indent=1)))


def test_what_cannot_come_in_pieces_is_read_whole():
    header, *rows = (path := written("long")).read_text().splitlines()
    by_joint = sorted(rows, key=lambda row: row.split(",")[1])
    assert_as_whole(dump(path, "\n".join([header, *by_joint])), in_pieces=False)
    text = (path := written("alphapose")).read_text()
    assert_as_whole(dump(path, text.replace('"80.jpg"', '"last.jpg"')), in_pieces=False)
    assert_as_whole(written("pickle"), in_pieces=False)
    points = np.asfortranarray(comings_and_goings(18)[0])
    assert_as_whole(support.write_npy(Path("a"), points), in_pieces=False)


@pytest.mark.parametrize("name", FORMATS)
def test_a_recording_that_is_cut_short_is_refused(name):
    path = written(name)
    file = max(path.iterdir()) if path.is_dir() else path
    file.write_bytes(file.read_bytes()[: -20 if file.stat().st_size > 20 else -1])
    with pytest.raises(StgraphError, match="cut short"):
        next(reading(path))


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("wide", "\n89,2,", "\n89,2,x", "line 122: 'x"),
        ("wide", "\n89,2,", "\n89,2,\udce9", r"not UTF-8 text \(byte \d{6}"),
        ("wide", "\n89,2,", "\n5000000,2,", "past the limit"),
        ("kinetics", '"frame_index": 2,', '"frame_index": 90,', "frame 90 stands twice"),
        ("mmpose", '"frame_id": 89', '"frame_id": "last"', r"frame_id.*from entry \d\d"),
        ("alphapose", "[0.0]", "[" * 100_000, "nested too deeply"),
    ],
    ids=range(6),
)
def test_a_late_fault_is_named(name, old, new, cause):
    text = (path := written(name)).read_text()
    path.write_text(text.replace(old, new, 1), errors="surrogateescape")
    with pytest.raises(StgraphError, match=cause), naming(path):
        next(reading(path))


def test_more_people_than_a_clip_may_hold_can_pass_by(good_run, monkeypatch):
    monkeypatch.setattr(table, "BYTES_A_PIECE", 200_000)
    points, scores = people(0, frames=1200, joints=20, dimensions=3)
    header, *rows = (
        support.write_wide(Path("a"), points, scores, "kinect20").read_text().splitlines()
    )
    rows = [row.replace(",0,", f",{frame // 2},", 1) for frame, row in enumerate(rows)]
    (record,) = stgraph.predict(
        good_run, dump(Path("a.csv"), "\n".join([header, *rows])), window=True
    )
    assert record["label"] and record["persons_left_out"] == 600 - 32


@pytest.mark.parametrize("name", ["npz", "mmpose"])
def test_a_long_recording_of_nobody(good_run, name):
    points = np.zeros((1, 50, 20, 3))
    path = getattr(support, f"write_{name}")(Path("a"), points, points[..., 0])
    (record,) = stgraph.predict(good_run, path, window=True, per_person=True)
    assert (record["label"], record["segments"], record["note"]) == (None, [], "nobody is in it")


@pytest.mark.parametrize("name", ["long", "npz"])
def test_windows_give_the_segments_of_the_whole(good_run, name):
    first, second = (support.routine(order)[0] for order in (["squat", "walk"], ["bow"]))
    points = np.zeros((2, len(first) + 200, 20, 3), np.float32)
    points[0, 200:], points[1, 150 : 150 + len(second)] = (
        first,
        second + 3 * second.any(-1)[..., None],
    )
    write = getattr(support, f"write_{name}")
    path = write(Path("a"), points, points.any(-1).astype(float), *["kinect20"] * (name == "long"))
    predictor, whole = stgraph.Predictor(stgraph.load(good_run)), stgraph.read(path, fps=30)
    alone = [
        {"person": person, **msgspec.to_builtins(found)}
        for person in range(whole.persons)
        for found in segments(predictor, whole.select([person]))
    ]
    (both,), (each,) = (
        stgraph.predict(good_run, path, window=True, fps=30, per_person=apart)
        for apart in (False, True)
    )
    assert both["segments"] == msgspec.to_builtins(list(segments(predictor, whole)))
    assert each["segments"] == sorted(alone, key=lambda segment: segment["start"])
    assert {(0, "squat"), (0, "walk"), (1, "bow")} <= {(s["person"], s["label"]) for s in alone}


@pytest.mark.parametrize("name", ["openpose", "alphapose", "wide", "npz"])
def test_ten_times_the_frames_take_little_more_memory(name, monkeypatch):
    for module in (tracking, long_clip):
        monkeypatch.setattr(module, "STRETCH", 64)
    monkeypatch.setattr(arrays, "FRAMES_A_PIECE", 64)
    monkeypatch.setattr(table, "BYTES_A_PIECE", 50_000)
    peaks = []
    for length in (200, 200, 2000):  # The first pays for imports.
        points, scores = people(0, frames=length, joints=JOINTS.get(name, 17))
        path = getattr(support, f"write_{name}")(Path(f"take-{length}"), points, scores)
        tracemalloc.start()
        assert [clip.frames for _, clip, _ in reading(path)] == [length]
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < (points.nbytes + scores.nbytes) / 4
