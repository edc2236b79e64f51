"""Small runs, generated clips, and writers for each file format."""

import json
import pickle
from pathlib import Path

import numpy as np
from safetensors.torch import load_file
from scipy.io import savemat

import stgraph
from stgraph_datasets.demo import perform

ROOT = Path(__file__).parent.parent
SMALL_DATA = {"dataset.train_subjects": 2, "dataset.test_subjects": 1}
SMALL_NET = {"input.frames": 8, "encoder.widths": [8, 8], "encoder.strides": [1, 2]}
SHORT = {"stages.train.repeats": 1, "stages.train.batch_size": 8}
QUICK = {"preset": "quick", "device": "cpu", "quiet": True}
TINY = {
    "plugin": "tohjm",
    "dataset": "demo",
    "epochs": 2,
    "set": {
        **SMALL_DATA,
        **SMALL_NET,
        **SHORT,
        "stages.pretrain.repeats": 1,
        "stages.pretrain.batch_size": 8,
        "backbone.dropout": 0.2,
    },
    **QUICK,
}


def tiny(settings=None, **changes):
    return {**TINY, **changes, "set": {**TINY["set"], **(settings or {})}}


def train_on(dataset, settings=None, **arguments):
    settings = {**SMALL_NET, **SHORT, **(settings or {})}
    return stgraph.run("stgcn", dataset, **{"epochs": 1, **QUICK, **arguments}, set=settings)


def flags(settings):
    return [
        part for key, value in settings.items() for part in ("--set", f"{key}={json.dumps(value)}")
    ]


def same_weights(first, second):
    a, b = (load_file(Path(run, "model.safetensors")) for run in (first, second))
    return a.keys() == b.keys() and all(a[key].equal(b[key]) for key in a)


def people(seed, persons=1, frames=12, joints=17, dimensions=2):
    """Upright people, well apart from left to right, who drift a little; and their scores."""
    random = np.random.default_rng(seed)
    body = random.uniform(0, 1, (persons, 1, joints, dimensions)) * [40, 150, 20][:dimensions]
    drift = random.normal(0, 1, (persons, frames, joints, dimensions)).cumsum(1)
    apart = 100 + 400 * np.arange(persons)[:, None, None, None] * (np.arange(dimensions) == 0)
    scores = random.uniform(0.3, 1, (persons, frames, joints))
    return (body + drift + apart).round(2).astype(np.float32), scores.round(2).astype(np.float32)


def routine(actions, subject=0, pause=60):
    """One person's actions end to end with idle pauses, and when each is at its middle."""
    random, parts, middles = np.random.default_rng(0), [], []
    for action in actions:
        clip = perform(action, subject)
        joints = np.where(clip.valid[0, ..., None], clip.keypoints[0], np.nan)
        joints += np.nanmean(parts[-1][-1] - joints[0], 0) if parts else 0
        rests = [
            np.nanmedian(edge, 0) + random.normal(0, 0.005, (pause // 2, 20, 3))
            for edge in (joints[:3], joints[-3:])
        ]
        middles.append((sum(map(len, parts)) + pause // 2 + len(joints) / 2) / 30)
        parts += [rests[0], joints, rests[1]]
    return np.nan_to_num(np.concatenate(parts)).astype(np.float32), middles


def listed(points, scores, seed=0):
    """For each frame, its people as (person, points, scores), in a random order."""
    random = np.random.default_rng(seed)
    return [
        [
            (p, points[p, t].tolist(), scores[p, t].tolist())
            for p in random.permutation(len(points)).tolist()
            if scores[p, t].any()
        ]
        for t in range(points.shape[1])
    ]


def flat(points, scores):
    return [value for point, score in zip(points, scores, strict=True) for value in (*point, score)]


def dump(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def write_openpose(path, points, scores, digits=12):
    for t, frame in enumerate(listed(points, scores)):
        entries = [{"person_id": [-1], "pose_keypoints_2d": flat(k, s)} for _, k, s in frame]
        dump(path / f"my_video_{t:0{digits}}_keypoints.json", {"version": 1.3, "people": entries})
    return path


def write_alphapose(path, points, scores):
    entries = [
        {"image_id": f"{t}.jpg", "keypoints": flat(k, s), "idx": [0.0]}
        for t, frame in enumerate(listed(points, scores))
        for _, k, s in frame
    ]
    return dump(path.with_suffix(".json"), sorted(entries, key=lambda entry: entry["image_id"]))


def write_alphapose_open(path, points, scores):
    images = {
        f"{t}.jpg": {
            "version": "0.3",
            "people": [{"pose_keypoints_2d": flat(k, s)} for _, k, s in frame],
        }
        for t, frame in enumerate(listed(points, scores))
    }
    return dump(path.with_suffix(".json"), images)


def _instances(frame):
    return [{"keypoints": k, "keypoint_scores": s, "bbox": [[0, 0, 1, 1]]} for _, k, s in frame]


def write_mmpose(path, points, scores):
    frames = enumerate(listed(points, scores))
    return dump(
        path.with_suffix(".json"), [{"frame_id": t, "instances": _instances(f)} for t, f in frames]
    )


def write_mmpose_demo(path, points, scores):
    frames = [
        {"frame_id": t + 1, "instances": _instances(f)}
        for t, f in enumerate(listed(points, scores))
    ]
    return dump(path.with_suffix(".json"), {"meta_info": {}, "instance_info": frames})


def write_mmpose_images(path, points, scores):
    for t, frame in enumerate(listed(points, scores)):
        dump(path / f"img_{t}.json", _instances(frame))
    return path


def write_mmskeleton(path, points, scores):
    entries = [
        {"frame_index": t, "person_id": None, "keypoints": np.column_stack([k, s]).tolist()}
        for t, frame in enumerate(listed(points, scores))
        for _, k, s in frame
    ]
    return dump(
        path.with_suffix(".json"), {"info": {"resolution": [640, 480]}, "annotations": entries}
    )


def write_kinetics(path, points, scores, label="waving"):
    data = [
        {
            "frame_index": t + 1,
            "skeleton": [{"pose": np.ravel(k).tolist(), "score": s} for _, k, s in frame],
        }
        for t, frame in enumerate(listed(points, scores))
    ]
    return dump(path.with_suffix(".json"), {"data": data[::-1], "label": label, "label_index": 0})


def write_npz(path, points, scores):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path := path.with_suffix(".npz"), keypoints=points, confidence=scores)
    return path


def write_npy(path, points):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path := path.with_suffix(".npy"), points)
    return path


def annotation(name, points, scores, label=0):
    return {
        "frame_dir": name,
        "label": label,
        "keypoint": points,
        "keypoint_score": scores,
        "img_shape": (480, 640),
    }


def write_pickle(path, points, scores):
    (path := path.with_suffix(".pkl")).write_bytes(
        pickle.dumps(annotation("clip", points, scores), 2)
    )
    return path


def write_long(path, points, scores, layout="coco17"):
    names = stgraph.get_layout(layout).joints
    rows = ["frame,landmark," + ",".join("xyz"[: points.shape[-1]]) + ",visibility"] + [
        ",".join(map(str, [t, name.upper(), *point, score]))
        for t, frame in enumerate(listed(points, scores))
        for _, k, s in frame
        for name, point, score in zip(names, k, s, strict=True)
    ]
    return dump(path.with_suffix(".csv"), "\n".join(rows) + "\n")


def write_wide(path, points, scores, layout="coco17"):
    axes = [*"xyz"[: points.shape[-1]], "score"]
    header = [f"{name}_{axis}" for name in stgraph.get_layout(layout).joints for axis in axes]
    rows = [",".join(["frame", "person_id", *header])] + [
        ",".join(map(str, [t, p, *flat(k, s)]))
        for t, frame in enumerate(listed(points, scores))
        for p, k, s in frame
    ]
    return dump(path.with_suffix(".csv"), "\n".join(rows) + "\n")


FIRST_BODY = 72057594037931101


def write_ntu(path, points, scores=None):
    """Body ids differ by one, which a float cannot tell."""
    lines = [str(points.shape[1])]
    for frame in listed(points, points.any(-1)):
        lines.append(str(len(frame)))
        for person, joints, _ in frame:
            lines += [f"{FIRST_BODY + person} 0 1 1 1 1 0 0.02 0.05 2", str(len(joints))]
            lines += [
                " ".join(map(str, joint)) + " 277.4 191.8 1036.2 519.1 0.2 0.05 0.9 0.1 2"
                for joint in joints
            ]
    return dump(path.with_suffix(".skeleton"), "\n".join(lines) + "\n")


def write_ucla(path, points, scores=None):
    return dump(
        path.with_suffix(".json"),
        {"file_name": path.stem, "skeletons": points[0].tolist(), "label": 1},
    )


def write_utd(path, points, scores=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    joints = points[0][:, [3, 2, 1, 0, *range(4, 20)]].transpose(1, 2, 0)
    savemat(path := path.with_suffix(".mat"), {"d_skel": joints})
    return path


def write_folder(
    root, splits=("train", "test"), clips=3, write=write_wide, classes=("sit", "wave"), **shape
):
    seeds = iter(range(10_000))
    for split in splits:
        for label in classes:
            for index in range(clips):
                write(Path(root, split, label, f"clip{index}"), *people(next(seeds), **shape))
    return Path(root)
