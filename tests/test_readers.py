import json
import os
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import stgraph
import support
from stgraph import StgraphError, testing
from support import FIRST_BODY, annotation, dump, people, write_ntu, write_wide

# Each writer, with the layout that its format decides and the shape of its clips.
FLAT = {"persons": 3}
FORMATS = {
    "openpose": ("body25", FLAT | {"joints": 25}),
    "alphapose": ("coco17", FLAT),
    "alphapose_open": ("openpose18", FLAT | {"joints": 18}),
    "mmpose": ("coco17", FLAT),
    "mmpose_demo": ("coco17", FLAT),
    "mmpose_images": ("coco17", FLAT),
    "mmskeleton": ("coco17", FLAT),
    "kinetics": ("openpose18", FLAT | {"joints": 18}),
    "pickle": ("coco17", FLAT),
    "npz": ("halpe26", FLAT | {"joints": 26}),
    "long": ("coco17", FLAT | {"dimensions": 3}),
    "wide": ("coco17", FLAT),
    "ntu": ("ntu25", {"persons": 2, "joints": 25, "dimensions": 3}),
    "ucla": ("kinect20", {"joints": 20, "dimensions": 3}),
    "utd": ("kinect20", {"joints": 20, "dimensions": 3}),
}
WITHOUT_SCORES = ("ntu", "ucla", "utd")


def written(name, seed=0, **shape):
    points, scores = people(seed, **FORMATS[name][1] | shape)
    return getattr(support, f"write_{name}")(Path("clip é"), points, scores), points, scores


def left_to_right(clip):
    return clip.select(np.argsort(clip.keypoints[..., 0].max((1, 2))).tolist())


def assert_same(a, b):
    assert a.layout == b.layout and np.array_equal(a.keypoints, b.keypoints)
    assert np.array_equal(a.confidence, b.confidence)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", FORMATS)
def test_write_then_read(name, seed):
    layout, shape = FORMATS[name]
    random = np.random.default_rng(seed)
    points, scores = people(seed, frames=int(random.integers(12, 30)), **shape)
    if name not in WITHOUT_SCORES:
        scores[random.random(scores.shape) < 0.1] = 0  # Lost joints, which keep their coordinates.
        scores[1, 3:8] = points[1, 3:8] = scores[:, 9] = points[:, 9] = 0
    clip = left_to_right(
        stgraph.read(getattr(support, f"write_{name}")(Path("clip é"), points, scores))
    )
    assert clip.layout.name == layout and np.array_equal(clip.keypoints, points)
    assert (
        clip.confidence is None
        if name in WITHOUT_SCORES
        else np.array_equal(clip.confidence, scores)
    )
    assert np.array_equal(clip.valid, scores > 0)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("kept", [0, 0.37])
def test_empty_and_truncated_files_get_one_line(name, kept):
    path = written(name)[0]
    file = min(path.iterdir()) if path.is_dir() else path
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    with pytest.raises(StgraphError, match=re.escape(file.name)) as caught:
        stgraph.read(path)
    assert "\n" not in str(caught.value) and (kept or "empty" in str(caught.value))


@pytest.mark.parametrize("name", [n for n in FORMATS if n not in ("pickle", "npz", "utd")])
def test_windows_line_ends_and_byte_order_marks(name):
    path = written(name)[0]
    clean = stgraph.read(path)
    for file in list(path.iterdir()) if path.is_dir() else [path]:
        text = file.read_text()
        text = (
            json.dumps(json.loads(text), indent=1, sort_keys=True)
            if file.suffix == ".json"
            else text
        )
        file.write_bytes(b"\xef\xbb\xbf" + (text + "\n\n").replace("\n", "\r\n").encode())
    assert_same(stgraph.read(path), clean)


def by_line(change):
    return lambda text: "\n".join(map(change, text.splitlines()))


@pytest.mark.parametrize("name", ["long", "wide"])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ", "),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: "Exported poses\n\n" + text + ",,,\n",
        str.upper,
        by_line(lambda line: line + ',"a note\nin two lines"'),
        by_line(lambda line: ",".join(line.split(",")[::-1])),
        by_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
        by_line(lambda line: line + ",,"),
    ],
)
def test_tables_as_people_save_them(name, change):
    path = written(name)[0]
    clean = stgraph.read(path)
    assert_same(stgraph.read(dump(path, change(path.read_text()))), clean)


@pytest.mark.parametrize(
    "pattern", ["{j}{a}", "{a}{j}", "{a}_{k}", "Landmark {j} {a}", "pose_{j}.{a}"]
)
def test_numbered_columns_are_mediapipes(pattern):
    points = people(0, joints=33, dimensions=3)[0]
    header = [pattern.format(j=joint, k=joint + 1, a=axis) for joint in range(33) for axis in "xyz"]
    rows = [["up", *map(str, frame.ravel())] for frame in points[0]]
    rows[4][1:] = [""] * 99
    points[0, 4] = 0
    clip = stgraph.read(dump(Path("a.csv"), "\n".join(map(",".join, [["class", *header], *rows]))))
    assert (clip.layout.name, clip.up) == ("mediapipe33", "-y") and np.array_equal(
        clip.keypoints, points
    )


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("0,nose,1,abc", "line 2: 'abc' in column y is not a number"),
        ('0,nose,1.5,2.5\n1,nose,"1,234",2.5', "line 3: '1,234'"),
        ("0,nose,1,2\n1,nose,1", "line 3 has 3 cells"),
        ("0,nose,1,5,2,5", "line 2 has 6 cells"),
        ("0,nose,1,2\n0,nose,3,4", "line 3: joint nose stands twice"),
        ("0.5,nose,1,2", "not a whole number"),
        ("0,nose,1,2\n0,,1,2", "line 3: it has no joint"),
        ("0,antenna,1,2", "lacks antenna"),
        ("1000000000,nose,1,2", "past the limit"),
        ("0,nose,1e30,2", "past the limit"),
    ],
)
def test_bad_tables_name_the_cause(rows, cause):
    with pytest.raises(StgraphError, match=cause):
        stgraph.read(dump(Path("a.csv"), "frame,joint,x,y\n" + rows))


def test_unpadded_frames_clutter_and_two_clips_in_a_folder():
    points, scores = people(0, joints=18)
    folder = support.write_openpose(Path("frames"), points, scores, digits=1)
    for clutter in (".DS_Store", "._my_video_3_keypoints.json", "__MACOSX/x_1_keypoints.json"):
        dump(folder / clutter, "junk")
    assert np.array_equal(stgraph.read(folder).keypoints, points)
    dump(folder / "other_0_keypoints.json", {"version": 1.3, "people": []})
    with pytest.raises(StgraphError, match="holds 2 clips"):
        stgraph.read(folder)
    assert np.array_equal(stgraph.read(folder / "my_video").keypoints, points)


def test_an_undecided_layout_lists_the_choices():
    path = support.write_npy(Path("clip"), people(0, joints=25)[0][0])
    with pytest.raises(StgraphError, match="body25 or ntu25"):
        stgraph.read(path)
    with pytest.raises(StgraphError, match="25 joints, but layout coco17 has 17"):
        stgraph.read(path, "coco17")
    assert stgraph.read(path, "body25").keypoints.shape == (1, 12, 25, 2)
    assert stgraph.read(written("openpose")[0], "coco17").keypoints.shape == (3, 12, 17, 2)


def test_a_third_channel_that_looks_like_a_confidence_is_not_taken_for_depth():
    points, scores = people(0, joints=18)
    path = support.write_npy(Path("clip"), np.concatenate([points, scores[..., None]], -1))
    with pytest.raises(StgraphError, match=r"data\.third=confidence"):
        stgraph.read(path)
    assert np.array_equal(stgraph.read(path, third="confidence").confidence, scores)
    assert stgraph.read(path, third="depth").dimensions == 3


def test_people_who_cross_and_return_keep_their_identity():
    points, scores = people(0, 2, frames=60)
    points[0, :, :, 0] += np.linspace(0, 800, 60, dtype=np.float32)[:, None]
    points[0, :, :, 1] += 60
    scores[1, 45:55] = points[1, 45:55] = 0
    clip = stgraph.read(support.write_alphapose(Path("clip"), points, scores))
    assert np.array_equal(clip.keypoints, points)


@pytest.mark.parametrize("name", ["alphapose", "kinetics", "wide", "npz"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_joint_that_is_not_finite_is_missing(name, value):
    points, scores = people(0, **FORMATS[name][1] | {"persons": 1})
    points[0, 2, 5, 1] = value
    clip = stgraph.read(getattr(support, f"write_{name}")(Path("clip"), points, scores))
    points[0, 2, 5] = scores[0, 2, 5] = 0
    assert np.array_equal(clip.keypoints, points) and np.array_equal(clip.confidence, scores)


@pytest.mark.parametrize("last", [0.5, -0.5, 12.5])
def test_kinetics_numbers_with_three_decimals(last):
    points = (np.arange(300 * 36).reshape(1, 300, 18, 2) % 10_000 / 1000).astype(np.float32)
    points[0, -1, -1, -1], scores = last, np.full(points.shape[:3], 0.25, np.float32)
    path = support.write_kinetics(Path("clip"), points, scores)
    text = re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.3f}", path.read_text())
    clip = stgraph.read(dump(path, text))
    assert np.array_equal(clip.keypoints, points) and np.array_equal(clip.confidence, scores)


def test_ids_overrule_positions():
    points, scores = people(0, 2)
    points[:, 6:] = points[::-1, 6:].copy()
    clip = stgraph.read(write_wide(Path("clip"), points, scores))
    assert clip.track_ids == (0, 1) and np.array_equal(clip.keypoints, points)


def test_ntu_drops_false_bodies_and_joins_a_changed_id():
    points = people(0, 4, frames=40, joints=25, dimensions=3)[0]
    person = points[0].copy()
    points[1, 20:], points[1, :20], points[0, 20:] = person[20:], 0, 0
    points[2] = points[2][..., [1, 0, 2]]  # Wider than tall, as a table is.
    points[3, 5:] = 0
    clip = stgraph.read(write_ntu(Path("clip"), points))
    assert np.array_equal(clip.keypoints, person[None])
    assert (clip.false_bodies, clip.track_ids) == (2, (FIRST_BODY,))


@pytest.mark.parametrize("spelling", ["{:.7g}", "{:.5E}", "{:+.6f}", "{:.20f}", " {:.7g}\t"])
def test_ntu_numbers_however_they_are_spelled(spelling):
    points = people(0, joints=25, dimensions=3)[0] / 100 - 1
    lines = write_ntu(Path("clip"), points).read_text().splitlines()
    for index, fields in enumerate(map(str.split, lines)):
        if len(fields) == 12:
            lines[index] = " ".join([*(spelling.format(float(f)) for f in fields[:3]), *fields[3:]])
    clip = stgraph.read(dump(Path("clip.skeleton"), "\n \n".join(lines)))
    assert np.allclose(clip.keypoints, points, atol=1e-5)
    lines[5] = "0.1 0.2"
    with pytest.raises(StgraphError, match="malformed"):
        stgraph.read(dump(Path("clip.skeleton"), "\n".join(lines)))


def test_an_ntu_file_that_ends_in_mid_line():
    path = written("ntu")[0]
    with pytest.raises(StgraphError, match="cut short"):
        stgraph.read(dump(path, path.read_text()[:-9]))


class Runs:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("payload", [Runs(), np.array([{}], object), np.zeros(1, "i4,O")])
def test_a_pickle_builds_only_containers_and_numbers(payload):
    Path("a.pkl").write_bytes(pickle.dumps([{"keypoint": payload}]))
    np.save("a.npy", np.array([payload], object))
    for file in ("a.pkl", "a.npy"):
        with pytest.raises(StgraphError, match=r"only|not numbers"):
            stgraph.read(file)
    assert not Path("ran").exists()


@pytest.mark.parametrize("protocol", range(6))
def test_pickles_of_every_protocol(protocol):
    points, scores = people(0)
    entry = annotation(
        "a", np.asfortranarray(points, ">f4"), scores.astype(np.float16), np.int64(3)
    )
    Path("a.pkl").write_bytes(pickle.dumps([entry], protocol))
    clip = stgraph.read("a.pkl")
    assert np.array_equal(clip.keypoints, points) and clip.image_size == (640, 480)


def _huge_header(path):
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 18, 2)}
        np.lib.format.write_array_header_1_0(file, header)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", {"data": [{"frame_index": n, "skeleton": []} for n in (0, 10**9)]}),
        ("a.json", [{"image_id": f"{10**30}.jpg", "keypoints": [1] * 51}]),
        ("a.json", [{"image_id": 0, "keypoints": [1] * 51}] * 501),
        ("a.json", '[{"image_id": 0, "idx": ' + "[" * 100_000),
        ("a.skeleton", f"{10**9}\n"),
        ("a.skeleton", f"1\n1\n1 0\n{10**9}\n"),
        ("a.npy", _huge_header),
        ("a.pkl", lambda path: path.write_bytes(b"\x80\x02]r\xff\xff\xff\x7f.")),
    ],
    ids=range(8),
)
def test_input_past_the_limits_is_refused(name, content):
    content(Path(name)) if callable(content) else dump(Path(name), content)
    with pytest.raises(StgraphError, match=r"past the limit|nested too deeply|cut short"):
        stgraph.read(name)


@pytest.mark.parametrize(
    ("reader", "name"),
    [
        *((n, n) for n in ("alphapose", "kinetics", "mmpose", "mmskeleton", "ntu", "ucla")),
        ("numpy", "npz"),
        ("pyskl", "pickle"),
        ("table", "long"),
        ("utd-mhad", "utd"),
        ("openpose", "openpose"),
    ],
)
def test_bundled_readers_pass_the_kit(reader, name):
    path = written(name)[0]
    testing.check_reader(reader, min(path.iterdir()) if path.is_dir() else path)
