import hashlib
import json
import pickle
import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import torch

import stgraph
import support
from stgraph import StgraphError, testing
from stgraph.api.datasets import choose_dataset, open_dataset
from stgraph.data import InputSpec, cache, ingest, store_writer
from stgraph.data.sampler import Sampler
from stgraph.data.settings import DataSettings
from stgraph.data.splits import make_splits
from stgraph.training.folder import read_json
from support import annotation, dump, people, train_on, write_folder, write_wide


def store_of(path, **settings):
    name, root = choose_dataset(str(path))
    return open_dataset({"name": name}, DataSettings(root=root, **settings), InputSpec())[1]


def poses_of(store):
    return Sampler(store.clips, InputSpec(12), torch.device("cpu")).poses(np.arange(len(store)))


def zipped(folder, archive):
    Path(archive).parent.mkdir(exist_ok=True)
    shutil.make_archive(str(archive).removesuffix(".zip"), "zip", ".", folder)
    shutil.rmtree(folder)
    return Path(archive)


def test_a_folder_with_unlabelled_clips_trains_on_them():
    root = write_folder("my clips", classes=("café", "<b>wave"))
    write_wide(root / "unlabelled/long", *people(50, frames=50))
    shutil.copy(root / "test/café/clip0.csv", root / "unlabelled/copy.csv")
    dump(root / "train/café/.DS_Store", "junk")
    dump(root / "README.txt", "notes")
    result = train_on(root)
    assert (result.labelled_clips, result.unlabelled_clips, result.test_clips) == (6, 4, 6)
    assert [entry["name"] for entry in result.left_out] == ["README.txt", "unlabelled/copy.csv"]
    assert stgraph.load(result.out).classes == ("<b>wave", "café")
    assert "<b>" not in Path(result.out, "report.html").read_text()


def test_all_bad_files_are_listed_and_skipping_them_is_a_choice(cli):
    root = write_folder("clips")
    dump(root / "train/sit/empty.json", "")
    dump(root / "test/wave/cut.json", '[{"image_id": "0.jpg", "keyp')
    support.write_npy(root / "train/sit/odd", np.ones((5, 7, 2)))
    dump(root / "test/sit/nobody.json", "[]")
    for command in (["run", "--plugin", "stgcn", "--dataset"], ["inspect"]):
        lines = cli(*command, root, status=1).stderr.splitlines()
        for file, cause in (
            ("empty.json", "empty"),
            ("cut.json", "cut short"),
            ("odd.npy", "7 joints"),
        ):
            assert sum(file in line and cause in line for line in lines) == 1
    assert not Path("runs").exists()
    result = train_on(root, skip_bad_files=True)
    assert (result.test_clips, result.test_clips_left_out, len(result.left_out)) == (6, 2, 4)


def test_main_people_are_kept_and_the_rest_counted():
    points, scores = people(0, 4, frames=20)
    scores[0] *= 0.1
    scores[2, 10:] = scores[3, :10] = 0  # One person under two ids.
    write_folder("clips")
    write_wide(Path("clips/train/sit/crowd"), points, scores)
    assert stgraph.inspect("clips")["persons_left_out"] == 1
    assert stgraph.inspect("clips", set={"input.persons": 1})["persons_left_out"] == 3
    assert stgraph.inspect("clips", set={"input.persons": 4})["people"]["max"] == 4


def test_units_position_and_missing_coordinates_do_not_matter():
    points, scores = people(0, 2)
    scores[0, :, 9] = 0
    other = np.where(scores[..., None] > 0, points / 1000 + 3, 77)
    for name, clip in (("pixels", points), ("fractions", other), ("sparse", None)):
        if clip is not None:
            support.write_npz(Path("clips/a", name), clip, scores)
    spaced = [np.zeros((2, 34, *array.shape[2:]), np.float32) for array in (points, scores)]
    spaced[0][:, ::3], spaced[1][:, ::3] = points, scores  # The estimator ran on every third frame.
    support.write_npz(Path("clips/a/sparse"), *spaced)
    poses = poses_of(store_of("clips", layout="coco17"))
    for clip in (0, 2):
        torch.testing.assert_close(poses.points[clip], poses.points[1], atol=1e-3, rtol=0)
        assert poses.valid[clip].equal(poses.valid[1])


def test_mixed_estimators_come_to_their_common_joints():
    support.write_openpose(Path("clips/a/one"), *people(0, joints=25))
    support.write_long(Path("clips/b/two"), *people(1, joints=33, dimensions=3), "mediapipe33")
    support.write_alphapose(Path("clips/b/three"), *people(2))
    found = stgraph.inspect("clips")
    assert (found["clips"], found["layout"], found["dimensions"]) == (3, "coco17", 2)
    assert found["formats"] == {"openpose": 1, "alphapose": 1, "table": 1}


def test_an_array_with_another_joint_count_is_no_other_estimator(cli):
    root = write_folder("clips", write=support.write_npz, joints=18)
    support.write_npz(root / "train/sit/odd", *people(0, joints=33))
    assert "odd.npz: it has 33 joints" in cli("inspect", root, status=1).stderr


def test_training_from_inside_the_datasets_folder(monkeypatch):
    monkeypatch.chdir(write_folder("clips", splits=[""], clips=5))
    first = train_on(".")
    assert train_on(".", resume=True).out == first.out
    assert stgraph.evaluate(first.out).left_out == []


def test_our_split_is_reproducible_and_keeps_duplicates_together():
    root = write_folder("clips", splits=[""], clips=10)
    for index in range(10):
        shutil.copy(root / f"sit/clip{index}.csv", root / f"sit/copy{index}.csv")
    first, second = train_on(root), train_on(root, seed=4)
    tests = [read_json(Path(result.out, "split.json"))["test"] for result in (first, second)]
    assert tests[0] == tests[1] and sum("wave" in name for name in tests[0]) == 2
    assert (first.test_clips, first.test_clips_in_train) == (6, 0)
    assert first.split_grouped_by == ["identical clips"]


def test_cross_validation_tests_each_clip_once():
    write_folder("clips", splits=[""], clips=3)
    settings = support.SMALL_NET | support.SHORT
    result = stgraph.cross_validate(
        3, plugin="stgcn", dataset="clips", epochs=1, set=settings, out="cv", **support.QUICK
    )
    tested = [
        name for fold in range(3) for name in read_json(Path(f"cv/fold-{fold}/split.json"))["test"]
    ]
    assert len(set(tested)) == len(tested) == result.test_clips == 6
    assert result.top1 == pytest.approx(np.mean(result.folds))


def recordings(count=6):
    for index in range(count):
        write_wide(Path(f"data/take {index}"), *people(index, frames=60))


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("start,end", "0,20", "30,55"),
        ("Start Frame,End Frame", "0,20", "30,55"),
        ("start_seconds,end_seconds", "0,2", "3,5.5"),
        ("start,end", "0,2", "3,5.5"),
        ("start,end", "0:00,0:02", "0:03,0:05.5"),
    ],
)
def test_a_manifest_labels_stretches_and_groups_subjects(header, first, second):
    recordings()
    rows = [
        f"take {index}.csv,{label},person {index // 2},{stretch},10"
        for index in range(6)
        for label, stretch in (("sit", first), ("wave", second))
    ]
    dump(Path("data/manifest.csv"), "\n".join([f"file,label,group,{header},fps", *rows]))
    store = store_of("data")
    assert store.names[:2] == ["take 0.csv[0:20]", "take 0.csv[30:55]"] and len(store) == 12
    splits = make_splits(store, DataSettings(folds=3))
    assert len(splits.test) == 4 and len(set(store.records["group"][splits.test])) == 1
    assert splits.grouped_by == ["subject", "recording"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("take 9.csv,sit,0,20", "line 2: take 9.csv is no clip"),
        ("take 0.csv,sit,0,20\ntake 0.csv,Sit,20,40", "'Sit' and 'sit' are nearly the same"),
        ("take 0.csv,sit,30,20", "before the end"),
        ("take 0.csv,sit,1,3", "may be seconds or frames"),
        ("take 0.csv,sit,0,500", "ends after the recording"),
        ("take 0.csv,sit,0.5,2", "need a frame rate"),
    ],
)
def test_bad_manifests(row, cause, cli):
    recordings(1)
    dump(Path("data/manifest.csv"), "file,label,start,end\n" + row)
    assert cause in cli("inspect", "data", status=1).stderr


def test_the_store_is_rebuilt_only_when_it_is_stale(monkeypatch):
    root, builds, write = write_folder("clips"), [], cache.write_store
    monkeypatch.setattr(cache, "write_store", lambda *arguments: builds.append(write(*arguments)))
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(store_of, [root] * 3)
    assert len(builds) == 1 and all(other.folder == first.folder for other in others)
    write_wide(root / "train/sit/clip0", *people(77))
    assert store_of(root).contents.digest != first.contents.digest and not first.folder.exists()
    assert store_of(root, fps=25).records["fps"][0] == 25 and len(builds) == 3
    assert poses_of(first).valid.any()


def test_a_store_that_was_killed_half_way_is_not_used():
    root = write_folder("clips")
    whole = store_of(root)
    digest = whole.contents.digest
    (whole.folder.rename(whole.folder.with_name("partial")) / "contents.json").unlink()
    assert store_of(root).contents.digest == digest


def test_workers_give_the_same_store(monkeypatch):
    root = write_folder("clips")
    alone = store_of(root)
    shutil.rmtree(alone.folder)
    monkeypatch.setattr(store_writer, "_MOST_KEPT", 4)  # So the sources are listed anew, too.
    monkeypatch.setattr(ingest, "_SECONDS_A_CHUNK", 1e-9)
    monkeypatch.setattr(ingest, "_SECONDS_WORTH_WORKERS", 0)
    shared = store_of(root)
    assert shared.contents.digest == alone.contents.digest
    assert poses_of(shared).points.equal(poses_of(alone).points)


def ntu_folder(folder, names):
    for seed, name in enumerate(names):
        support.write_ntu(Path(folder, name), people(seed, joints=25, dimensions=3)[0])


@pytest.mark.parametrize(
    ("dataset", "protocol", "splits"),
    [
        ("ntu60", "xsub", {"train": 2, "test": 1}),
        ("ntu60", "xview", {"train": 1, "test": 2}),
        ("ntu120", "xsub", {"train": 3, "test": 1}),
        ("ntu120", "xset", {"train": 1, "test": 3}),
    ],
)
def test_ntu_from_its_zip_files(dataset, protocol, splits):
    ntu_folder(
        "a",
        [
            "S001C001P001R001A001",
            "S001C002P002R001A060",
            "S003C001P003R001A002",
            "S001C002P005R002A008",
        ],
    )
    ntu_folder("b", ["S018C003P045R001A120"])
    zipped("a", "ntu/nturgbd_skeletons_s001_to_s017.zip")
    zipped("b", "ntu/nturgbd_skeletons_s018_to_s032.zip")
    dump(
        Path("ntu/NTU_RGBD_samples_with_missing_skeletons.txt"),
        "Ignore these.\r\n\r\nS001C002P005R002A008\r\n",
    )
    dump(Path("ntu/class_names.txt"), "\n".join(f"action {n}" for n in range(120)))
    found = stgraph.inspect(dataset, root="ntu", protocol=protocol)
    assert "action 59" in found["classes"]
    assert found["splits"] == splits and len(found["classes"]) == int(dataset[3:])
    assert [entry["name"] for entry in found["left_out"]] == ["S001C002P005R002A008"]
    assert "published split" in found["remarks"][0]


def test_kinetics_without_its_label_files():
    for folder, seed in (("kinetics_train", 0), ("kinetics_val", 1)):
        for label in ("waving", "bowling"):
            support.write_kinetics(
                Path("k", folder, f"-{label}"), *people(seed + len(label), 3, joints=18), label
            )
    dump(Path("k/kinetics_val/empty.json"), {"data": [], "label": "waving", "label_index": 1})
    result = train_on("kinetics", root=zipped("k", "data/kinetics-skeleton.zip").parent)
    assert (result.test_clips, result.test_clips_left_out, result.persons_left_out) == (2, 1, 4)
    testing.check_dataset("kinetics", "data")


@pytest.fixture
def server():
    Path("served").mkdir()
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory="served")
    ) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def test_downloads_happen_on_request_and_are_checked(server):
    for subject in (1, 2):
        support.write_utd(
            Path(f"Skeleton/a27_s{subject}_t1_skeleton"),
            people(subject, joints=20, dimensions=3)[0],
        )
    digest = hashlib.sha256(zipped("Skeleton", "served/all.zip").read_bytes()).hexdigest()
    dump(Path("served/page.html"), "Please sign in")
    fetch = partial(stgraph.inspect, "utd-mhad", root="utd", download=True)
    with pytest.raises(StgraphError, match="--download"):
        fetch(download=False)
    for file, sha256, cause in (
        ("all.zip", "0" * 64, "hash"),
        ("gone.zip", None, "404"),
        ("page.html", None, "zip"),
    ):
        with pytest.raises(StgraphError, match=cause):
            fetch(set={"dataset.url": f"{server}/{file}", "dataset.sha256": sha256})
    assert not list(Path("utd").iterdir())
    found = fetch(set={"dataset.url": f"{server}/all.zip", "dataset.sha256": digest})
    assert found["classes"]["squat"] == {"train": 1, "test": 1}


def test_ntus_missing_list_is_downloaded(server):
    ntu_folder("ntu", ["S001C001P001R001A001", "S001C001P003R001A001", "S001C002P005R002A008"])
    digest = hashlib.sha256(dump(Path("served/list.txt"), "S001C002P005R002A008\n").read_bytes())
    settings = {"dataset.list_url": f"{server}/list.txt", "dataset.list_sha256": digest.hexdigest()}
    assert stgraph.inspect("ntu60", root="ntu")["clips"] == 3
    assert stgraph.inspect("ntu60", root="ntu", download=True, set=settings)["clips"] == 2


def test_a_pyskl_pickle_with_its_splits():
    entries = [annotation(f"c{index}", *people(index), label=index % 2) for index in range(6)]
    points, scores = people(9, 2)
    listed = np.concatenate([points, scores[..., None]], -1).swapaxes(0, 1).reshape(24, 17, 3)
    entries[5] = {
        "frame_dir": "c5",
        "label": 1,
        "raw_file": "old/place/k.pkl",
        "frame_inds": np.arange(24) // 2,
    }
    Path("kpfiles").mkdir()
    Path("kpfiles/k.pkl").write_bytes(pickle.dumps({"c5": {"keypoint": listed}}))
    names = [entry["frame_dir"] for entry in entries]
    splits = {
        "xsub_train": names[:4],
        "xsub_val": names[4:],
        "xview_train": names[:2],
        "xview_val": names[2:5],
    }
    Path("a.pkl").write_bytes(pickle.dumps({"split": splits, "annotations": entries}))
    result = train_on("a.pkl")
    assert (result.protocol, result.train_clips, result.test_clips) == ("xsub", 4, 2)
    assert store_of("a.pkl").extents["persons"].tolist() == [1] * 5 + [2]
    assert stgraph.inspect("a.pkl", protocol="xview")["splits"] == {"train": 2, "test": 3}
    with pytest.raises(StgraphError, match="xsub, xview"):
        stgraph.inspect("a.pkl", protocol="other")


def standing(seed):
    from stgraph_datasets.demo import perform

    joints = perform("wave", seed).keypoints[0, :12]
    return np.concatenate([joints, joints[:, :5] + 0.01], 1)


@pytest.mark.parametrize("writer", ["stgcn", "agcn", "ctrgcn"])
def test_peers_arrays_lose_their_padding(writer):
    clips = np.stack([standing(seed) for seed in range(4)])
    padded = np.zeros((4, 2, 40, 25, 3), np.float32)
    padded[:, 0, :12] = clips
    if writer == "agcn":  # Looped, and with z up.
        padded[:, 0] = (np.tile(clips, (1, 4, 1, 1))[:, :40] * [1, 1, -1])[..., [0, 2, 1]]
    if writer == "ctrgcn":  # A lone actor stands in both slots.
        x = padded[:, [0, 0]].swapaxes(1, 2).reshape(4, 40, 150)
        np.savez(
            path := "NTU60_CS.npz", x_train=x[:2], y_train=np.eye(2), x_test=x[2:], y_test=np.eye(2)
        )
    else:
        Path("ntu/xsub").mkdir(parents=True)
        for part, rows in (("train", padded[:2]), ("val", padded[2:])):
            array = np.ascontiguousarray(rows.transpose(0, 4, 2, 3, 1))
            np.save(f"ntu/xsub/{part}_data{'_joint' * (writer == 'agcn')}.npy", array)
            Path(f"ntu/xsub/{part}_label.pkl").write_bytes(
                pickle.dumps(([part, part + "2"], [0, 1]))
            )
        path = "ntu"
    store = store_of(path)
    assert store.extents[["frames", "persons"]].tolist() == [(12, 1)] * 4
    assert np.array_equal(np.nan_to_num(store.clips.rows[1:]), clips.reshape(48, 25, 3))
    assert train_on(path).test_clips == 2


def test_a_zipped_folder_and_inspects_report(cli):
    root = write_folder("clips")
    shutil.copy(root / "train/sit/clip0.csv", root / "test/sit/again.csv")
    archive = zipped("clips", "data/clips.zip")
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr("__MACOSX/clips/train/sit/._clip0.csv", "junk")
    found = json.loads(cli("inspect", archive, "--json").stdout)
    assert found["classes"]["sit"] == {"train": 3, "test": 4} and found["duplicates"] == [
        "test/sit/again.csv"
    ]
    assert "Frames: 12 to 12" in cli("inspect", archive).stdout
    result = train_on(archive)
    assert result.test_clips_in_train == 1 and "top1_without_duplicates" in result


def test_the_demo_passes_the_kit():
    testing.check_dataset("demo", train_subjects=1, test_subjects=1)
