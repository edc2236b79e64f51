"""Skeletons as animated GIFs, drawn with Pillow."""

import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from stgraph.data.prepare import upright_matrix
from stgraph.skeleton import Clip, Group, Layout
from stgraph.skeleton.clip import Floats

COLOURS = ("#1f6fb2", "#e07b1a", "#2c9a4b", "#c8374d", "#7d55b5", "#8a5a3c", "#1a9ea8", "#77808c")
_MOST_FRAMES = 300
_SUPERSAMPLING = 2
_MARGIN = 0.12
_TURN = math.radians(20)  # A 3D clip is seen from a little to the side, so that depth shows.


class Caption(NamedTuple):
    person: int
    start: float  # In frames.
    end: float
    text: str


def animate(
    clip: Clip, captions: Sequence[Caption] = (), *, scales: bool = False, size: int = 360
) -> bytes:
    """A colour for each person. A long clip is thinned to 300 frames, and plays faster."""
    step = math.ceil(clip.frames / _MOST_FRAMES)
    side = size * _SUPERSAMPLING
    points = _project(clip, step, side)
    titles = ("joints", "bones", "parts") if scales else ("",)
    font = ImageFont.load_default(side // 24)
    images = []
    for index, people in enumerate(points.swapaxes(0, 1)):
        image = Image.new("RGB", (side * len(titles), side), "white")
        draw = ImageDraw.Draw(image)
        texts = {c.person: c.text for c in captions if c.start <= index * step < c.end}
        for panel, title in enumerate(titles):
            draw.text(((panel + 0.5) * side, side * 0.98), title, "#555", font, "md")
            for person in np.flatnonzero(np.isfinite(people).any((1, 2))).tolist():
                joints, colour = people[person] + [panel * side, 0], COLOURS[person % len(COLOURS)]
                _draw_person(
                    draw, joints, _lines(clip.layout, panel), colour, side * (panel + 1) / 200
                )
                name = f"{clip.track_id(person)} " if clip.persons > 1 else ""
                if not panel and (text := (name + texts.get(person, "")).strip()):
                    half = draw.textlength(text, font) / 2
                    x = min(max(float(np.nanmean(joints[:, 0])), half), side - half)
                    draw.text(
                        (x, float(np.nanmin(joints[:, 1])) - side / 40), text, colour, font, "md"
                    )
        images.append(image.reduce(_SUPERSAMPLING).quantize(32, Image.Quantize.FASTOCTREE))
    milliseconds = min(max(round(1000 * step / (clip.fps or 30)), 20), 200)
    images[0].save(
        gif := io.BytesIO(),
        "GIF",
        save_all=True,
        append_images=images[1:],
        duration=milliseconds,
        loop=0,
    )
    return gif.getvalue()


def _project(clip: Clip, step: int, side: int) -> Floats:
    """Pixels [persons, frames, joints, 2], NaN where missing, with the whole clip in view."""
    seen = np.where(clip.valid[:, ::step, :, None], clip.keypoints[:, ::step], np.nan)
    points = seen @ upright_matrix(clip.up, clip.dimensions).T
    across = points[..., 0]
    if clip.dimensions == 3:
        across = across * math.cos(_TURN) + points[..., 2] * math.sin(_TURN)
    flat = np.stack([across, -points[..., 1]], -1)
    if not np.isfinite(flat).any():
        return flat
    low, high = np.nanmin(flat, (0, 1, 2)), np.nanmax(flat, (0, 1, 2))
    scale = side * (1 - 2 * _MARGIN) / max(float((high - low).max()), 1e-9)
    return np.asarray((flat - (low + high) / 2) * scale + side / 2, np.float32)


def _lines(layout: Layout, scale: int) -> list[Group]:
    if scale:
        return list((layout.bones, layout.parts)[scale - 1])
    return [Group("", (), (parent,), (joint,)) for joint, parent in enumerate(layout.parents)]


def _draw_person(
    draw: ImageDraw.ImageDraw, joints: Floats, lines: list[Group], colour: str, width: float
) -> None:
    for line in lines:
        ends = [_mean(joints, line.start), _mean(joints, line.end)]
        visible = [end for end in ends if math.isfinite(end[0])]
        if len(visible) == 2:
            draw.line(visible, colour, max(round(width), 1))
        for end in visible:
            draw.circle(end, width * 1.1, colour)


def _mean(joints: Floats, members: tuple[int, ...]) -> tuple[float, float]:
    x, y = (joints[members[0]] if len(members) == 1 else joints[list(members)].mean(0)).tolist()
    return x, y
