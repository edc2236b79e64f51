"""A jointed figure that acts out the demo's actions."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from stgraph import get_layout

Array: TypeAlias = NDArray[np.float64]
# Angles in degrees over time, by name. `forward` swings a limb ahead, `out` to its side.
Angles: TypeAlias = dict[str, Array | float]

LAYOUT = get_layout("kinect20")
CONTROLS = (
    *("lean", "twist", "height", "travel"),
    *(
        f"{side}_{name}"
        for side in "lr"
        for name in ("forward", "out", "roll", "elbow", "hip", "knee")
    ),
)


def _pulse(time: Array, centre: float = 0.5, width: float = 0.22) -> Array:
    return np.asarray(np.exp(-np.square((time - centre) / width)))


def _ramp(time: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-12 * (time - 0.5))))


def _both(**angles: Array | float) -> Angles:
    return {f"{side}_{name}": value for side in "lr" for name, value in angles.items()}


def _wave(time: Array, beat: Array) -> Angles:
    up = _pulse(time, width=0.4)
    return {"r_out": 75 * up, "r_roll": 80 * up, "r_elbow": (80 + 30 * beat) * up}


def _drink(time: Array, beat: Array) -> Angles:
    up = _pulse(time, width=0.3)
    return {"r_forward": 50 * up, "r_roll": -30 * up, "r_elbow": 130 * up, "lean": -6 * up}


def _clap(time: Array, beat: Array) -> Angles:
    up = _pulse(time, width=0.45)
    return _both(forward=35 * up, elbow=70 * up, roll=(-25 + 22 * beat) * up)


def _punch(time: Array, beat: Array) -> Angles:
    guard, hit = _pulse(time, width=0.4), _pulse(time, width=0.1)
    return {"r_forward": 20 * guard + 65 * hit, "r_elbow": 115 * (guard - hit), "twist": 20 * hit}


def _throw(time: Array, beat: Array) -> Angles:
    back, swing = _pulse(time, 0.4, 0.17), _pulse(time, 0.62, 0.13)
    return {"r_forward": 135 * back + 55 * swing, "r_elbow": 85 * back, "lean": 14 * swing}


def _kick(time: Array, beat: Array) -> Angles:
    return {"r_hip": 60 * _pulse(time, 0.55, 0.15), "r_knee": 65 * _pulse(time, 0.4, 0.12)}


def _crouch(depth: Array) -> Angles:
    return {**_both(hip=80 * depth, knee=100 * depth), "lean": 22 * depth}


def _jump(time: Array, beat: Array) -> Angles:
    bend, air = 0.5 * (_pulse(time, 0.3, 0.1) + _pulse(time, 0.72, 0.08)), _pulse(time, 0.52, 0.1)
    return {**_crouch(bend), **_both(forward=50 * air), "height": 25 * air}


def _walk(time: Array, beat: Array) -> Angles:
    legs = {
        "l_hip": 22 * beat,
        "r_hip": -22 * beat,
        "l_knee": 18 - 15 * beat,
        "r_knee": 18 + 15 * beat,
    }
    return {**legs, "l_forward": -18 * beat, "r_forward": 18 * beat, "travel": 110 * time}


# Each maps time (0 to 1) and a beat (a sine of a few cycles) to angles, for a right-hander.
ACTIONS: dict[str, Callable[[Array, Array], Angles]] = {
    "wave": _wave,
    "drink": _drink,
    "clap": _clap,
    "punch": _punch,
    "throw": _throw,
    "kick": _kick,
    "jump": _jump,
    "squat": lambda time, beat: _crouch(_pulse(time)),
    "sit down": lambda time, beat: _crouch(_ramp(time)),
    "stand up": lambda time, beat: _crouch(1 - _ramp(time)),
    "bow": lambda time, beat: {"lean": 55 * _pulse(time)},
    "walk": _walk,
}


def turn(degrees: Array | float, axis: int) -> Array:
    """Rotation matrices [..., 3, 3] about one axis."""
    cross = np.cross(np.eye(3), np.eye(3)[axis])
    angle = np.radians(degrees)[..., None, None]
    return np.asarray(np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross)


def pose(angles: dict[str, Array], build: Array) -> Array:
    """Joints [frames, 20, 3] in metres, for every control's angles.

    `build` scales the trunk, the shoulders, the arms and the legs. The figure faces -z.
    """
    trunk, shoulders, arms, legs = build
    down, joints = np.array([0.0, -1.0, 0.0]), {}
    spine = turn(angles["twist"], 1) @ turn(-angles["lean"], 0)
    joints["hip_center"] = np.zeros((len(spine), 3))
    for name, height in (("spine", 0.12), ("shoulder_center", 0.48), ("head", 0.68)):
        joints[name] = spine @ (-down * height * trunk)
    for side, sign in (("l", -1), ("r", 1)):
        forward, out, roll, elbow, hip, knee = (
            angles[name] for name in CONTROLS if name.startswith(f"{side}_")
        )
        upper = spine @ turn(forward, 0) @ turn(sign * (out + 8), 2) @ turn(-sign * roll, 1)
        lower, shin = upper @ turn(elbow + 8, 0), turn(hip - knee, 0)
        chains = {
            ("shoulder", "elbow", "wrist", "hand"): [
                spine @ np.array([sign * 0.18 * shoulders, 0.42 * trunk, 0]),
                *(
                    bone @ down * size * arms
                    for bone, size in ((upper, 0.28), (lower, 0.25), (lower, 0.08))
                ),
            ],
            ("hip", "knee", "ankle", "foot"): [
                joints["hip_center"] + [sign * 0.09, -0.06, 0],
                turn(hip, 0) @ down * 0.43 * legs,
                shin @ down * 0.4 * legs,
                shin @ np.array([0, -0.04, -0.11]),
            ],
        }
        for names, bones in chains.items():
            joints |= dict(
                zip((f"{side}_{name}" for name in names), np.cumsum(bones, 0), strict=True)
            )
    body = np.stack([joints[name] for name in LAYOUT.joints], 1)
    floor = np.minimum(joints["l_ankle"][:, 1], joints["r_ankle"][:, 1])
    body[..., 1] += (angles["height"] / 100 - floor)[:, None]
    body[..., 2] -= angles["travel"][:, None] / 100
    return body
