"""The fast paths give what the plain ones do. Timings are in benchmarks/."""

import copy
import json
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import stgraph
from benchmarks import baseline
from stgraph import build_batch, create_model
from stgraph.data import InputSpec
from stgraph.data.packed import PackedClips
from stgraph.data.prepare import Preparer
from stgraph.data.sampler import Sampler
from stgraph.graph import get_topology, lower
from stgraph.nn import BatchNorm, Conv, GraphConv, cpu
from stgraph.nn.products import product
from stgraph.plugin import default_registry
from stgraph.testing.support import FORMS, sample_poses
from stgraph.training import StageSpec, Step, loop
from stgraph.training.compiling import compile_model
from stgraph.training.feed import Feed, build_augmentations
from stgraph_datasets.demo import perform
from stgraph_stgcn.block_plus import SixBranches
from support import tiny

RECIPES = ["tohjm", "stgcn", "stgcnpp", "istgcn", "swift"]
NARROW = {"encoder.widths": [8, 12], "encoder.strides": [1, 2]}


@pytest.mark.parametrize("frames", [1, 2, 7, 16, 33])
@pytest.mark.parametrize(("kernel", "stride"), [(9, 1), (9, 2), (5, 3)])
def test_the_spectral_convolution_equals_the_direct_one(frames, kernel, stride):
    conv, x = Conv(4, 6, kernel, stride), torch.randn(2, 3, frames, 4, requires_grad=True)
    torch.nn.init.normal_(conv.bias)
    assert not cpu.spectral_pays(x, conv.weight, stride)
    spectral = cpu.spectral_conv(
        x, cpu.spectral_weight(conv.weight, frames), conv.bias, kernel, stride
    )
    results = [
        (y, torch.autograd.grad(y.square().sum(), [x, *conv.parameters()]))
        for y in (spectral, conv(x))
    ]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", ["stgcn", "stgcnpp"])
def test_outputs_and_gradients_equal_the_padded_baseline_in_training(kind):
    network, clips = (
        baseline.Network(kind, "ntu25", 3, 4, (12, 192), (1, 1)),
        torch.randn(8, 1, 8, 25, 3),
    )
    torch.save(network.state_dict(), "peer.pth")
    imported = stgraph.load("peer.pth", strides=[1, 1])
    settings = {"encoder": imported.spec.encoder, "backbone": imported.spec.backbone}
    model = create_model(kind, "ntu25", 4, set=settings)
    model.load_state_dict(imported.state_dict())
    assert cpu.spectral_pays(torch.empty(8, 25, 8, 192), torch.empty(192, 192, 1, 9), 1)
    clips.requires_grad_()
    outputs = model(build_batch(clips, "ntu25")), network(clips)
    firsts = model.encoder.norm.weight, network.backbone.data_bn.weight
    gradients = [
        torch.autograd.grad(y.square().sum(), [clips, w])
        for y, w in zip(outputs, firsts, strict=True)
    ]
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=1e-4)
    for ours, theirs in zip(*gradients, strict=True):
        assert (ours - theirs).norm() < 1e-2 * theirs.norm()  # A ReLU's sign may flip by rounding.
    frozen = stgraph.freeze(model)
    torch.testing.assert_close(
        frozen(build_batch(clips, "ntu25")), network.eval()(clips), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("edges", ["scaled", "free"])
@pytest.mark.parametrize(("frames", "channels"), [(5, 3), (130, 64)])
def test_the_cpus_graph_convolution_equals_the_plain_one(edges, frames, channels):
    topology = get_topology("ntu25")
    conv = GraphConv(topology.nodes["joint"], channels, 5, edges=edges)
    x, results = torch.randn(2, 25, frames, channels, requires_grad=True), []
    for dtype in (torch.float32, torch.float64):  # Only float32 takes the fast path.
        y = conv.to(dtype)(x.to(dtype), topology.matrices[0].to(dtype))
        results.append((y, torch.autograd.grad(y.square().sum(), [x, *conv.parameters()])))
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3, check_dtype=False)


@pytest.mark.parametrize("kind", ["stgcn", "stgcnpp"])
def test_one_thread_gives_what_two_do(kind, request):
    """One thread sends large pointwise convolutions another way."""
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    nodes, links = get_topology("ntu25").nodes["joint"], get_topology("ntu25").matrices[0]
    edges, kernel = ("scaled", 9) if kind == "stgcn" else ("free", 1)
    spatial, temporal = GraphConv(nodes, 128, 128, edges=edges), Conv(128, 128, kernel)
    x, results = torch.randn(8, 25, 16, 128, requires_grad=True), []
    assert kernel == 1 or cpu.spectral_pays(x, temporal.weight, 1)
    for threads in (1, 2):
        torch.set_num_threads(threads)
        y = temporal(spatial(x, links))
        leaves = [x, *spatial.parameters(), *temporal.parameters()]
        results.append((y, *torch.autograd.grad(y.square().sum(), leaves)))
    for one, two in zip(*results, strict=True):
        assert (one - two).norm() < 1e-4 * two.norm()


@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize("slots", [None, 1, 3])
def test_the_direct_dense_graph_equals_the_lowered_batch(form, slots):
    poses, topology = sample_poses(form), get_topology(form.layout)
    poses.valid[1] = poses.valid[1].flip(0)  # Someone in the second slot only.
    poses.valid[2] = False
    lowered = lower(poses.graph(topology, slots), topology)
    torch.testing.assert_close(poses.dense(topology, slots), lowered, atol=0, rtol=0)
    assert lowered.clip.tolist() == [0, 0, 1]


def test_poses_of_another_form_are_refused():
    model = create_model("stgcn", "coco17", 3, preset="quick", set=NARROW)
    poses = sample_poses(model.spec.form)._replace(confidence=None)
    with pytest.raises(stgraph.StgraphError, match="has 1 coordinates in 1 channels"):
        model.graph_of(poses._replace(points=poses.points[..., :1]))


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("precision", ["none", "ieee"])
def test_products_keep_float32s_precision_and_leave_torchs_setting(shared, precision, request):
    setting = torch.backends.mkldnn.matmul
    request.addfinalizer(partial(setattr, setting, "fp32_precision", setting.fp32_precision))
    setting.fp32_precision = precision
    inputs = torch.randn(1 if shared else 3, 75, 25), torch.randn(3, 25, 512)
    results = []
    for multiply, dtype in ((product, torch.float32), (torch.matmul, torch.float64)):
        leaves = [tensor.to(dtype).detach().requires_grad_() for tensor in inputs]
        y = multiply(*leaves)
        first = torch.autograd.grad(y.square().sum(), leaves, create_graph=True)
        results.append((y, *first, *torch.autograd.grad(first[1].square().sum(), leaves)))
    for ours, exact in zip(*results, strict=True):
        assert (ours - exact).norm() < 1e-5 * exact.norm()  # bfloat16 would be off by 2e-3.
    assert setting.fp32_precision == precision


@pytest.mark.parametrize("frames", [1, 2, 7])
@pytest.mark.parametrize("stride", [1, 2, 3])
def test_six_branches_give_the_same_without_gradients(frames, stride):
    branches, x = SixBranches(14, stride).eval(), torch.randn(2, 3, frames, 14)
    torch.testing.assert_close(stgraph.freeze(branches)(x), branches(x))


@pytest.mark.parametrize("momentum", [0.1, None])
@pytest.mark.parametrize("counted", [None, torch.ones(2)])
def test_batch_norm_is_torchs_and_ignores_spare_channels(counted, momentum):
    x = torch.randn(2, 3, 4, 5) + 2
    ours, plain = (kind(3, momentum=momentum) for kind in (BatchNorm, torch.nn.BatchNorm2d))
    ours.counted = counted
    for training in (True, False):
        expected = plain.train(training)(x[..., :3].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        torch.testing.assert_close(
            ours.train(training)(x), torch.nn.functional.pad(expected, (0, 2))
        )


def persons(*counts):
    return build_batch([torch.randn(count, 8, 25, 3) for count in counts], "ntu25")


@pytest.mark.parametrize("name", RECIPES)
def test_rounding_persons_up_changes_nothing(name):
    plain, batch = create_model(name, "ntu25", 3, preset="quick", set=NARROW), persons(2, *[1] * 15)
    rounded = copy.deepcopy(plain)
    rounded.round_persons = True
    assert len(copy.deepcopy(rounded).encode(batch).graph.clip) == 20
    results = []
    for model in (plain, rounded):
        (logits := model(batch)).square().sum().backward()
        statistics = [buffer for buffer in model.buffers() if buffer.is_floating_point()]
        results.append((logits, statistics, model.classifier.scales[0].weight.grad))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("name", RECIPES)
def test_whole_graph_compilation_with_no_breaks_or_recompiles(name):
    torch.compiler.reset()
    settings = {"encoder.widths": [8], "encoder.strides": [2]}
    if name == "swift":
        settings |= {"input.streams": ["joint", "bone", "partner"], "encoder.partners": True}
    model, counter = (
        create_model(name, "ntu25", 3, preset="quick", set=settings),
        CompileCounterWithBackend("eager"),
    )
    compile_model(model, counter)
    for pairs in (1, 2, 4):
        encoded = model.encode(persons(*[2] * pairs, *[1] * (16 - pairs)))
        extra = model.decoder(*encoded).values.sum() if model.decoder else 0
        (model.classify(encoded).sum() + extra).backward()
    assert counter.frame_count == 1 + (model.decoder is not None)


@pytest.mark.parametrize("method", ["supervised", "self-supervised", "consistency"])
@pytest.mark.parametrize("decoder", ["graph-gru", "masked-motion"])
def test_a_step_never_reads_from_the_device(method, decoder):
    """Tensors on the meta device have no values, so whatever would wait for a GPU fails."""
    device, registry = torch.device("meta"), default_registry()
    model = create_model("tohjm", "kinect20", 3, preset="quick", set=NARROW, decoder=decoder).to(
        device
    )
    model.round_persons, spec = True, InputSpec(8, align=True)
    clips = PackedClips.of([Preparer(spec)(perform("walk", subject)) for subject in range(3)])
    every = {component.name: {} for component in registry.components("augmentation")}
    feed = Feed(
        Sampler(clips, spec, device),
        np.arange(3),
        np.arange(3),
        build_augmentations(every, clips.form.layout),
        0.5,
    )
    context = StageSpec(model, stgraph.create_loss("tohjm"), torch.ones(3))
    mirroring = {} if method == "self-supervised" else {"mirror": 0.5}
    stage = registry.build("stage", {"name": method, **mirroring}, context).to(device)
    step = Step(feed, np.arange(3), torch.Generator(), 1, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "autocast", lambda *_, **__: ExitStack())
        stage(step)["loss"].backward()
    assert model.encoder.norms[0].weight.grad.is_meta


def test_edges_that_change_after_the_trainer_built_them_are_honoured():
    model = create_model("stgcn", "kinect20", 3, preset="quick").eval()
    graph = sample_poses(model.spec.form).graph(model.topology)
    before = model(graph)
    graph["joint", "link", "joint"].edge_index[:, 0] = torch.tensor([7, 11])
    assert not model(graph)[0].equal(before[0])


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_bfloat16_stays_close_to_float32(name, device):
    model = create_model(name, "ntu25", 3, preset="quick", set=NARROW).to(device)
    batch = persons(2, 1, 1).to(device)
    with torch.autocast(device, torch.bfloat16):
        low = model(batch)
    low.float().sum().backward()
    torch.testing.assert_close(low.float(), model(batch), atol=0.05, rtol=0.05)
    assert all(parameter.grad.isfinite().all() for parameter in model.encoder.parameters())


@pytest.mark.parametrize(
    "runtime",
    [
        {"runtime.precision": "bfloat16"},
        pytest.param({"runtime.device": "cuda"}, marks=pytest.mark.gpu),
        pytest.param({"runtime.device": "cuda", "runtime.compile": True}, marks=pytest.mark.gpu),
    ],
)
def test_a_run_on_the_gpus_path(runtime):
    result = stgraph.run(**tiny(runtime))
    assert (
        stgraph.evaluate(result.out, device=runtime.get("runtime.device", "cpu")).top1
        == result.top1
    )
    assert result.prediction["error"] == pytest.approx(result.prediction["baseline_error"], rel=0.2)


@pytest.mark.gpu
@pytest.mark.parametrize("name", RECIPES)
def test_a_gpu_computes_what_a_cpu_does(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    model, batch, results = (
        create_model(name, "ntu25", 3, preset="quick", set=NARROW),
        persons(2, 1),
        [],
    )
    for device in ("cpu", "cuda"):
        moved = copy.deepcopy(model).to(device)
        (logits := moved(batch.to(device))).square().sum().backward()
        gradients = [parameter.grad for parameter in moved.encoder.parameters()]
        results.append((logits, gradients, stgraph.freeze(moved)(batch)))
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-2, check_device=False)


def test_a_compiled_run_trains_and_saves_a_plain_model(monkeypatch):
    torch.compiler.reset()
    monkeypatch.setattr(loop, "compile_model", partial(compile_model, backend="aot_eager"))
    small = {
        "encoder.widths": [8],
        "encoder.strides": [2],
        "encoder.scales": 1,
        "decoder.horizon": 1,
    }
    results = [
        stgraph.run(
            **tiny({**small, "backbone.dropout": 0.0, "runtime.compile": compiled}, epochs=1)
        )
        for compiled in (True, False)
    ]
    losses = [Path(result.out, "metrics.jsonl").read_text().splitlines()[-1] for result in results]
    assert json.loads(losses[0])["loss"] == pytest.approx(json.loads(losses[1])["loss"], rel=0.02)
    assert stgraph.evaluate(results[0].out).top1 == results[0].top1
