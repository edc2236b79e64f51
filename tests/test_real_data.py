"""These run when $STGRAPH_DATA holds the datasets."""

import json
import re
from collections import Counter

import numpy as np
import pytest

import stgraph
from stgraph import StgraphError
from stgraph_datasets.ntu import Ntu60, Ntu120, split_of
from support import QUICK, SMALL_NET


def test_ucla(real_data):
    found = stgraph.inspect("ucla")
    assert (found["splits"], found["test_clips_in_train"]) == ({"train": 1020, "test": 464}, 95)
    assert found["classes"]["walk around"] == {"train": 124, "test": 49} and not found["remarks"]
    clip = stgraph.read(real_data / "ucla/all_sqe/a01_s01_e00_v01.json")
    assert clip.keypoints[0, 0, 0].tolist() == pytest.approx([-0.619699, 0.328046, 3.18186])


def test_utd_mhad(real_data):
    assert stgraph.inspect("utd-mhad")["splits"] == {"train": 431, "test": 430}
    clip = stgraph.read(real_data / "utd-mhad/Skeleton/a1_s1_t1_skeleton.mat")
    assert (np.diff(clip.keypoints[0, 0, :4, 1]) > 0).all()  # From the hips up to the head.


def test_kinetics_trains_with_its_empty_and_crowded_clips(real_data):
    result = stgraph.run("tohjm", "kinetics", epochs=1, set=SMALL_NET, **QUICK)
    assert (result.train_clips + result.test_clips, len(result.left_out)) == (776, 24)
    assert result.persons_left_out > 0 and len(stgraph.load(result.out).classes) == 400


def test_tracking_loses_no_skeleton(real_data):
    for path in sorted((real_data / "kinetics/kinetics_val").iterdir())[:40]:
        listed = [
            one for frame in json.loads(path.read_text())["data"] for one in frame["skeleton"]
        ]
        assert stgraph.read(path).valid.sum() == sum(s > 0 for one in listed for s in one["score"])


@pytest.mark.parametrize("dataset", [Ntu60, Ntu120])
def test_ntu_split_sizes(real_data, dataset):
    names = (real_data / "ntu-lists/ntu120_usable_names.txt").read_text().split()
    numbers = [list(map(int, re.findall(r"\d+", name))) for name in names]
    for protocol, sizes in dataset.sizes.items():
        counts = Counter(split_of(protocol, *n[:3]) for n in numbers if n[4] <= dataset.actions)
        assert (counts["train"], counts["test"]) == sizes


@pytest.mark.parametrize(
    ("name", "layout", "shape"),
    [
        ("openpose-body25/Kick_2", "body25", (3, 90, 25, 2)),
        ("openpose-coco18", "openpose18", (1, 372, 18, 2)),
        ("alphapose/alphapose-results.json", "halpe26", (2, 809, 26, 2)),
        ("mediapipe/wide-pixels.csv", "mediapipe33", (1, 30, 33, 2)),
        ("mediapipe/long-world/landmarks.csv", "mediapipe33", (1, 340, 33, 3)),
        ("pyskl/12320.pkl", "coco17", (1, 101, 17, 2)),
        ("agcn-npy/data.json", "openpose18", (3, 299, 18, 2)),
        ("agcn-npy/data_data_joint.npy", "openpose18", (2, 300, 18, 2)),
    ],
)
def test_users_files(real_data, name, layout, shape):
    clip = stgraph.read(real_data / "formats" / name)
    assert (clip.layout.name, clip.keypoints.shape) == (layout, shape)


def test_users_files_of_many_clips_or_none(real_data):
    assert stgraph.inspect(real_data / "formats/pyskl/wlasl_test_combined.pkl")["clips"] == 234
    assert stgraph.inspect(real_data / "formats/openpose-body25")["clips"] == 2
    for name in (
        "pyskl/no_keypoints.pkl",
        "agcn-npy/data_label.pkl",
        "agcn-npy/data_data_bone.npy",
    ):
        with pytest.raises(StgraphError, match="holds no keypoints"):
            stgraph.read(real_data / "formats" / name)
