"""Checks of the components that supply and change data."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from stgraph.data import (
    Dataset,
    DatasetRequest,
    Example,
    File,
    InputSpec,
    Poses,
    Profile,
    Reader,
    ReadOptions,
    Source,
)
from stgraph.data.files import PathLike
from stgraph.data.prepare import Preparer
from stgraph.graph import build_graph, get_topology, lower
from stgraph.nn import Imported
from stgraph.nn.foreign import read_tensors
from stgraph.plugin import default_registry
from stgraph.plugin.settings import convert_settings
from stgraph.skeleton import Clip, Layout, LayoutLike, get_layout
from stgraph.testing.support import FORMS, Factory, close, expect, expect_shape, named, sample_poses


def _build(kind: str, factory: Factory, settings: dict[str, Any], *context: object) -> Any:
    with named(kind, factory) as name:
        return default_registry().build(kind, {"name": name, **settings}, *context)


def check_augmentation(augmentation: Factory, **settings: Any) -> None:
    """It keeps shapes and its input, draws from the generator alone, and invents no confidence."""
    for form in FORMS:
        apply = _build("augmentation", augmentation, settings, form.layout)

        def augmented(poses: Poses) -> Poses:
            result: Poses = apply(poses, torch.Generator().manual_seed(0))  # noqa: B023
            return result

        poses, untouched = sample_poses(form), sample_poses(form)
        first, second = augmented(poses), augmented(poses)
        expect_shape(first.points, tuple(poses.points.shape), "the points")
        expect(_same(poses, untouched), "it must leave its input as it is")
        expect(_same(first, second), "it must draw only from the generator that it is given")
        expect(not first.valid[1:, 1].any(), "an absent person must stay absent")
        spoiled = poses._replace(points=torch.where(poses.valid[..., None], poses.points, 50))
        expect(
            close(augmented(spoiled).points[first.valid], first.points[first.valid]),
            "missing joints must not matter",
        )
        if poses.confidence is not None:
            kept = (
                first.confidence is not None
                and torch.isin(first.confidence, poses.confidence).all()
            )
            expect(kept, "a confidence is no coordinate, and must keep its value")


def _same(a: Poses, b: Poses) -> bool:
    return all(
        x is y or (x is not None and y is not None and x.equal(y))
        for x, y in zip(a, b, strict=True)
    )


def check_layout(layout: LayoutLike) -> None:
    """It builds graphs with both kinds of bones, in which every joint has a bone and a part."""
    found = get_layout(layout)
    for bones in ("segments", "physical"):
        graph = build_graph(np.ones((2, found.num_joints, 3)), found, bones=bones)
        dense = lower(graph, get_topology(found, bones))
        expect((dense.bone_to_joint @ dense.part_to_bone).sum(-1).all(), "a joint is in no part")


def check_reader(reader: Factory, sample: PathLike, layout: LayoutLike | None = None) -> Clip:
    """It claims and reads `sample`, and refuses the first half of it or reads less."""
    built: Reader = _build("reader", reader, {})
    file, options = File(Path(sample)), ReadOptions(None if layout is None else get_layout(layout))
    content = file.read_bytes()
    expect(
        file.suffix in built.suffixes and built.claims(content[: 1 << 16]),
        "it must claim the sample",
    )
    clip = built.read(file, options)
    expect(
        clip.keypoints.dtype == np.float32 and clip.valid.any(), "it must give float32 keypoints"
    )
    with tempfile.TemporaryDirectory() as folder:
        (cut := Path(folder, file.name)).write_bytes(content[: len(content) // 2])
        try:
            frames = built.read(File(cut), options).frames
        except (ValueError, OSError):
            frames = 0
    expect(frames < clip.frames, "it must notice a file that is cut short")
    return clip


def check_dataset(dataset: Factory, root: PathLike | None = None, **settings: Any) -> None:
    """Its clips have distinct names and known classes, and are the same when read again."""
    request = DatasetRequest("under test", None if root is None else Path(root))

    def examples() -> tuple[Dataset, list[Example]]:
        built: Dataset = _build("dataset", dataset, settings, request)
        sources = [source for source in built.sources() if isinstance(source, Source)]
        loaded = (found for source in sources for found in source.load(ReadOptions()))
        return built, [found for found in loaded if isinstance(found, Example)]

    (built, first), (_, second) = examples(), examples()
    names = [example.name for example in first]
    expect(names and len(set(names)) == len(names), "it must give clips, each with its own name")
    same = names == [example.name for example in second] and all(
        np.array_equal(a.clip.keypoints, b.clip.keypoints, equal_nan=True)
        for a, b in zip(first, second, strict=True)
    )
    expect(same, "it must give the same clips in the same order every time")
    labels = {example.label for example in first if example.split != "unlabelled"}
    expect(
        labels <= set(built.classes() or labels - {None}), "every label must be one of its classes"
    )


def check_profile(profile: Factory, clip: Clip, **settings: Any) -> None:
    """It keeps the clip's layout and the clip itself, and its sampling settings are valid."""
    with named("profile", profile) as name:
        choice = {"name": name, **settings}
        built: Profile = default_registry().build("profile", choice)
        spec = convert_settings({**built.sampling, "profile": choice}, InputSpec, "sampling")
        before, result = clip.keypoints.copy(), built(clip)
        expect(Preparer(spec)(clip) is not None, "it must keep the people")
    expect(np.array_equal(before, clip.keypoints), "it must leave its input as it is")
    expect(
        result.layout == clip.layout and result.dimensions == built.dimensions,
        "it must keep the layout, in its dimensions",
    )
    expect(result.persons <= spec.persons, "it must return at most its `persons`")


def check_importer(
    importer: Factory, checkpoint: PathLike, layout: Layout | None = None, **settings: Any
) -> Imported:
    """It takes `checkpoint`, leaves its tensors as they are, and passes over other formats."""
    translate, state = _build("importer", importer, settings), read_tensors(Path(checkpoint))
    expect(
        translate({"unrelated.weight": torch.ones(1)}, None) is None, "it must pass over other keys"
    )
    imported: Imported = translate(state, layout)
    expect(imported is not None, "it must take the checkpoint")
    fresh = read_tensors(Path(checkpoint))
    expect(
        state.keys() == fresh.keys() and all(state[k].equal(fresh[k]) for k in fresh),
        "it must leave its input as it is",
    )
    return imported
