"""Every interface keeps its tensors on the right device. The GPU here is a pretend one."""

from pathlib import Path

import numpy as np
import pytest
import torch

import stgraph
from pretend_gpu import pretend_gpu
from stgraph.plugin import default_registry
from stgraph.training import loop
from stgraph_datasets.demo import perform
from support import SMALL_NET, routine, same_weights, tiny, write_folder, write_npy

GPU = {"preset": "quick", "device": "cuda", "quiet": True, "epochs": 1}
FEW_STEPS = {**SMALL_NET, "stages.train.repeats": 1, "stages.train.batch_size": 4}


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(2),
        lambda there: torch.ones(2)[there.long()],
        lambda there: torch.nn.Linear(2, 2)(there),
        lambda there: (2 * there)[:1].numpy(),
        lambda there: there.uniform_(generator=torch.Generator()),
    ],
)
def test_the_pretend_gpu_refuses_what_a_real_one_does(mistake):
    mistake(torch.ones(2))
    with pretend_gpu(), pytest.raises((RuntimeError, TypeError), match="the GPU"):
        mistake(torch.ones(2).to("cuda"))


@pytest.mark.parametrize(
    ("plugin", "decoder", "free_bytes"),
    [("swift", None, 2**30), ("stgcnpp", "masked-motion", 0), ("istgcn", "graph-gru", 0)],
)
def test_two_people_in_2d_with_few_labels_and_every_augmentation(plugin, decoder, free_bytes):
    every = {component.name: {} for component in default_registry().components("augmentation")}
    settings = FEW_STEPS | {"augment": every, "data.validation": 0.25}
    folder = write_folder("clips", clips=8, persons=2)
    with pretend_gpu(free_bytes):
        result = stgraph.run(plugin, folder, decoder=decoder, labels=0.7, set=settings, **GPU)
    assert stgraph.evaluate(result.out, device="cpu").top1 == result.top1


def test_a_run_resumes_exactly(monkeypatch):
    arguments, steps = tiny(labels=0.5, **GPU), iter(range(4))
    with pretend_gpu():
        stgraph.run(**arguments, out="whole")
        with monkeypatch.context() as patch, pytest.raises(StopIteration):
            patch.setattr(loop, "clip_gradients", lambda *_: next(steps))
            stgraph.run(**arguments, out="run")
        stgraph.run(out="run", resume=True)
        stgraph.run(**arguments, init="run")
    assert same_weights("whole", "run")


def test_a_model_gives_the_cpus_answers(good_run):
    clip, recording = perform("wave", 0), write_npy(Path("long"), routine(["wave", "walk"])[0])

    def answers(device):
        (record,) = stgraph.predict(
            good_run, recording, window=True, per_frame=True, per_person=True, device=device
        )
        live = stgraph.Live(stgraph.load(good_run), device=device)
        labels = [
            [a.label for a in live.update(frame).values()] for frame in clip.keypoints[0, :20]
        ]
        top1 = stgraph.evaluate(good_run, clips=2, device=device, quiet=True).top1
        vectors = stgraph.Predictor(stgraph.load(good_run), device).embed([clip])
        return (record["frames"], labels, top1), vectors

    with pretend_gpu():
        found, vectors = answers("cuda")
        stgraph.show(clip, "clip.gif", run=good_run)
    expected = answers("cpu")
    assert found == expected[0]
    np.testing.assert_allclose(vectors, expected[1], atol=1e-4)
