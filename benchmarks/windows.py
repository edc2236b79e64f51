"""Windows, live labels and labels by person, on a run's test clips joined into long recordings.

Between two actions the person stands still: the last pose, then the next first one, each with the
jitter that the tracker shows at the start of the clips. Usage: python -m benchmarks.windows RUN
"""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np

import stgraph
from benchmarks.measure import row
from stgraph.api.datasets import open_dataset
from stgraph.data.settings import DataSettings
from stgraph.inference.segments import segments
from stgraph.training.settings import read_table

IDLE_SECONDS = 3


def test_clips(run, spec):
    config = read_table(run / "config.toml")
    store = open_dataset(config["dataset"], DataSettings(**config["data"]), spec.input)[1]
    for index in np.random.default_rng(0).permutation(store.indices("test")):
        frames = np.arange(store.extents["frames"][index])[None]
        rows = store.clips.rows[store.clips.row_numbers(np.array([index]), frames)[0, 0]]
        yield rows, spec.classes[store.records["label"][index]]


def join(clips, fps):
    """Keypoints [frames, joints, 3], and each action's start, end and label."""
    random, half = np.random.default_rng(0), round(IDLE_SECONDS * fps / 2)
    shake = np.concatenate([np.diff(joints[:5], 2, 0) for joints, _ in clips]) / np.sqrt(6)
    parts, truth, position = [], [], 0
    for joints, label in clips:
        joints = joints + (parts[-1][-1] - joints[0]).mean(0) if parts else joints
        parts += [
            joints[0] + random.choice(shake, half),
            joints,
            joints[-1] + random.choice(shake, half),
        ]
        truth.append(((position + half) / fps, (position + half + len(joints)) / fps, label))
        position += len(joints) + 2 * half
    return np.concatenate(parts).astype(np.float32), truth


def overlap(segment, start, end):
    return max(min(segment.end, end) - max(segment.start, start), 0)


def judge(found, truth):
    """The share of actions whose longest segment is right; wrong segments; those in idle time."""
    best = [max(found, key=lambda s, t=t: overlap(s, *t[:2]), default=None) for t in truth]
    hits = [
        s is not None and overlap(s, *t[:2]) > 0 and s.label == t[2]
        for s, t in zip(best, truth, strict=True)
    ]
    touched = [[t[2] for t in truth if overlap(s, *t[:2])] for s in found]
    wrong = sum(
        bool(labels) and s.label not in labels for s, labels in zip(found, touched, strict=True)
    )
    return f"{np.mean(hits):.1%}", len(found), wrong, touched.count([])


@click.command(help=__doc__)
@click.argument("run", type=Path)
@click.option("--live-actions", default=30)
def main(run, live_actions):
    model = stgraph.load(run)
    predictor, spec, fps = stgraph.Predictor(model), model.spec, model.spec.serving.fps
    clips = list(test_clips(run, spec))
    keypoints, truth = join(clips, fps)
    whole = stgraph.Clip(keypoints[None], spec.form.layout, fps=fps)
    row("Recording", "Actions", "Found and right", "Segments", "Wrong label", "In idle time")
    row("end to end", len(truth), *judge(list(segments(predictor, whole)), truth))
    halved = replace(whole, keypoints=keypoints[None, ::2], fps=fps / 2)
    row("at half the frame rate", len(truth), *judge(list(segments(predictor, halved)), truth))

    halves = [join(clips[side::2], fps) for side in (0, 1)]
    pair = np.zeros((2, max(len(k) for k, _ in halves), *keypoints.shape[1:]), np.float32)
    for side, (joints, _) in enumerate(halves):
        pair[side, : len(joints)] = (
            joints - joints.mean((1,), keepdims=True)[:1] + [0, 0, 50 * side]
        )
    for side, (_, actions) in enumerate(halves):
        alone = replace(whole, keypoints=pair).select([side])
        row(
            f"side by side, person {side}",
            len(actions),
            *judge(list(segments(predictor, alone)), actions),
        )

    still = join([(joints[:3], label) for joints, label in clips[:1] * 100], fps)[0]
    row(
        f"idle, {len(still) / fps:.0f} s",
        0,
        "",
        len(list(segments(predictor, replace(whole, keypoints=still[None])))),
    )

    live, actions = stgraph.Live(model, fps=fps), truth[:live_actions]
    labels = [
        next(iter(live.update(pose).values())).label
        for pose in keypoints[: round(actions[-1][1] * fps) + 1]
    ]
    right = np.mean([labels[round(end * fps)] == label for _, end, label in actions])
    row("live: right at an action's end", f"{right:.1%}")
    # A frame counts as idle once no action is in the window behind it.
    reach = spec.serving.clip_seconds
    busy = [
        any(a <= frame / fps <= b + reach for a, b, _ in actions) for frame in range(len(labels))
    ]
    between = [label for label, acting in zip(labels, busy, strict=True) if not acting]
    live = stgraph.Live(model, fps=fps)
    standing = [next(iter(live.update(pose).values())).label for pose in still[:900]]
    for name, idle in (("between actions", between), ("standing", standing)):
        row(f"live: labelled frames, {name}", f"{sum(map(bool, idle))} of {len(idle)}")


if __name__ == "__main__":
    main()
