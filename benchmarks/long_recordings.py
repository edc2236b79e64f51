"""Peak memory of `stgraph predict --window` on two recordings, one ten times as long as the other.

Two of the demo's figures act side by side, with no ids where the format can do without. The model
is `swift`, after one epoch on the demo.
"""

import itertools
import json
import shutil
import tempfile
from pathlib import Path

import click
import numpy as np

from benchmarks.measure import command, row
from stgraph import get_layout
from stgraph_datasets.demo import perform
from stgraph_datasets.puppet import ACTIONS

LAYOUT = get_layout("kinect20")


def routine():
    """A few hundred frames that are repeated: [frames, persons, joints, x y z and confidence]."""
    sides = []
    for subject in (0, 1):
        points = np.concatenate([perform(action, subject).keypoints[0] for action in ACTIONS])
        seen = points.any(-1, keepdims=True)
        sides.append(np.concatenate([points + [4 * subject, 0, 0], seen], -1) * seen)
    return np.stack([side[: min(map(len, sides))] for side in sides], 1).astype(float).round(3)


def repeated(spell, frames):
    return zip(range(frames), itertools.cycle([spell(poses) for poses in routine()]))


def cells(values):
    return ",".join(map(str, values.ravel().tolist()))


def long_table(folder, frames):
    def spell(poses):
        return [
            f",{n},{cells(j)}\n" for pose in poses for n, j in zip(LAYOUT.joints, pose, strict=True)
        ]

    with (path := folder / "long.csv").open("w") as file:
        file.write("frame,joint,x,y,z,score\n")
        for frame, rows in repeated(spell, frames):
            file.write(str(frame).join(["", *rows]))
    return path


def wide_table(folder, frames):
    names = [f"{joint}_{axis}" for joint in LAYOUT.joints for axis in ("x", "y", "z", "score")]
    with (path := folder / "wide.csv").open("w") as file:
        file.write(",".join(["frame", *names]) + "\n")
        for frame, rows in repeated(lambda poses: list(map(cells, poses)), frames):
            file.writelines(f"{frame},{values}\n" for values in rows)
    return path


def openpose_folder(folder, frames):
    def spell(poses):
        people = [{"pose_keypoints_3d": pose.ravel().tolist()} for pose in poses]
        return json.dumps({"version": 1.3, "people": people})

    for frame, text in repeated(spell, frames):
        (folder / f"video_{frame:012}_keypoints.json").write_text(text)
    return folder


def mmpose_json(folder, frames):
    def spell(poses):
        return json.dumps(
            [{"keypoints": p[:, :3].tolist(), "keypoint_scores": p[:, 3].tolist()} for p in poses]
        )

    with (path := folder / "video.json").open("w") as file:
        for frame, text in repeated(spell, frames):
            file.write(f'{"," if frame else "["}{{"frame_id": {frame}, "instances": {text}}}')
        file.write("]")
    return path


def numpy_archive(folder, frames):
    poses = routine().astype(np.float32)
    poses = np.ascontiguousarray(poses[np.arange(frames) % len(poses)].swapaxes(0, 1))
    np.savez(path := folder / "long.npz", keypoints=poses[..., :3], confidence=poses[..., 3])
    return path


WRITERS = {
    "long": long_table,
    "wide": wide_table,
    "openpose": openpose_folder,
    "mmpose": mmpose_json,
    "npz": numpy_archive,
}


@click.command(help=__doc__)
@click.argument("formats", nargs=-1, type=click.Choice(list(WRITERS)))
@click.option("--frames", default=30_000, help="The shorter length.")
@click.option("--window", default=10.0, help="In seconds. A shorter one takes longer.")
def main(formats, frames, window):
    with tempfile.TemporaryDirectory() as name:
        run, folder = Path(name, "run"), Path(name, "recording")
        command("run", "--plugin", "swift", "--dataset", "demo", "--epochs", 1, "--out", run)
        options = "--window", window, "--fps", 30, "--layout", LAYOUT, "--set", "data.up=y"
        row("Format", "Frames", "MB on disk", "Seconds", "Peak MB")
        for kind, length in itertools.product(formats or WRITERS, (frames, 10 * frames)):
            folder.mkdir()
            path = WRITERS[kind](folder, length)
            size = sum(file.stat().st_size for file in folder.iterdir()) / 2**20
            seconds, peak = command("predict", run, path, *options)
            row(kind, length, round(size), round(seconds), round(peak))
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()
