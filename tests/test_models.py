import pytest
import torch
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import add_self_loops, degree, dropout_edge

import stgraph
from stgraph import StgraphError, build_batch, create_model
from stgraph.graph import EDGE_TYPES, get_topology, lower
from stgraph.nn import GraphConv, mix_nodes
from stgraph.nn.streams import Streams

RECIPES = ["tohjm", "stgcn", "stgcnpp", "istgcn", "swift"]
LINKS = ("joint", "link", "joint")


def batch_of(*persons, frames=12):
    return build_batch([torch.randn(count, frames, 25, 3) for count in persons], "ntu25")


def small(name, **arguments):
    return create_model(name, "ntu25", 5, preset="quick", **arguments).eval()


def count(model):
    return sum(parameter.numel() for parameter in model.parameters())


@pytest.mark.parametrize(
    ("name", "settings", "parameters"),
    [
        ("stgcn", {}, 3_098_832),
        ("stgcnpp", {}, 1_403_144),
        ("istgcn", {}, pytest.approx(1.51e6, abs=5e3)),
        (
            "istgcn",
            {"backbone.temporal": "plain", "backbone.attention": False},
            pytest.approx(2.82e6, abs=5e3),
        ),
        (
            "istgcn",
            {"backbone.spatial": "graph", "backbone.attention": False},
            pytest.approx(1.64e6, abs=5e3),
        ),
        ("tohjm", {}, pytest.approx(12.1e6, abs=5e4)),
        ("tohjm", {"encoder.blocks": 1}, pytest.approx(5.6e6, abs=5e4)),
    ],
)
def test_full_size_parameter_counts(name, settings, parameters):
    assert count(create_model(name, "ntu25", 60, set=settings)) == parameters


class Weighted(MessagePassing):
    def __init__(self):
        super().__init__("sum", node_dim=0)

    def forward(self, x, edge_index, weight, size=None):
        return self.propagate(edge_index, x=x, weight=weight, size=size)

    def message(self, x_j, weight):
        return x_j * weight[:, None, None]


@pytest.mark.parametrize("dropped", [0.0, 0.3])
@pytest.mark.parametrize("width", [3, 16])
def test_graph_conv_equals_message_passing(dropped, width):
    batch, topology = batch_of(2, 1), get_topology("ntu25")
    batch[LINKS].edge_index = dropout_edge(batch[LINKS].edge_index, dropped)[0]
    x = batch["joint"].x = torch.randn(75, 12, width, requires_grad=True)
    layer = GraphConv(topology.nodes["joint"], width, 8)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    source, target = edges = add_self_loops(batch[LINKS].edge_index, num_nodes=75)[0]
    depth = torch.tensor(topology.nodes["joint"].depths).repeat(3)
    subset = (depth[source] < depth[target]) + 2 * (depth[source] > depth[target])
    weight = layer.edge_weight[subset, target % 25, source % 25] / degree(target)[target]
    expected = sum(
        Weighted()(
            x @ layer.weight[:, :, k, 0].T + layer.bias[k],
            edges[:, subset == k],
            weight[subset == k],
        )
        for k in range(3)
    )
    joints = lower(batch, topology).joint
    ours, inputs = layer(joints.x, joints.links).flatten(0, 1), [x, *layer.parameters()]
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(y.square().mean(), inputs) for y in (ours, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_mixing_between_scales_equals_message_passing():
    batch = batch_of(2, 1)
    dense, edges = lower(batch, get_topology("ntu25")), batch["joint", "up", "bone"].edge_index
    expected = Weighted()((batch["joint"].x, None), edges, torch.ones(75), (75, 30))
    torch.testing.assert_close(
        mix_nodes(dense.joint_to_bone, dense.joint.x).flatten(0, 1), expected
    )


@pytest.mark.parametrize("edge_type", EDGE_TYPES)
def test_every_kind_of_edge_reaches_the_model(edge_type):
    model, batch = small("tohjm"), batch_of(1, 1)
    before = model(batch)
    batch[edge_type].edge_index = batch[edge_type].edge_index[:, 2:]
    after = model(batch)
    assert not after[0].equal(before[0])
    torch.testing.assert_close(after[1], before[1])


def test_edges_that_dense_layers_cannot_honour_are_refused():
    model = small("stgcn")
    across, typed, weighted = batch_of(2), batch_of(2), batch_of(2)
    across[LINKS].edge_index[0, 0] = 30
    typed["joint", "touches", "joint"].edge_index = torch.tensor([[0], [1]])
    weighted[LINKS].edge_weight = torch.rand(96)
    for batch in (across, typed, weighted):
        with pytest.raises(StgraphError, match="cannot honour"):
            model(batch)


def test_another_layout_or_channels_are_refused():
    model, points = small("stgcn", confidence=False), torch.randn(1, 4, 25, 3)
    with pytest.raises(StgraphError, match="layout body25"):
        model(build_batch(points, "body25"))
    with pytest.raises(StgraphError, match="2 coordinates"):
        model(build_batch(points[..., :2], "ntu25", points[..., 2].abs()))
    with pytest.raises(StgraphError, match="bones"):
        model(build_batch(points, "ntu25", bones="physical"))


def test_absent_persons_are_never_computed_and_change_nothing():
    model, person = small("tohjm").train(), torch.randn(1, 12, 25, 3)
    sizes = []
    model.encoder.register_forward_hook(lambda _, inputs, __: sizes.append(len(inputs[0].joint.x)))
    padded = model(build_batch([torch.cat([0 * person, person])], "ntu25"))
    assert padded.equal(model(build_batch([person], "ntu25"))) and sizes == [1, 1]


@pytest.mark.parametrize("name", RECIPES)
def test_clips_with_nobody_or_one_frame(name):
    model = small(name)
    assert model(batch_of(0, 0)).isfinite().all() and model(batch_of(0, 1, frames=1)).shape == (
        2,
        5,
    )


def test_the_model_traces_with_torch_export():
    model = small("tohjm")
    program = torch.export.export(model, (model.lower(batch_of(2, 1)),))
    other = batch_of(1, 2)
    torch.testing.assert_close(program.module()(model.lower(other)), model(other))


@pytest.mark.parametrize("name", RECIPES)
def test_freeze_keeps_the_logits_and_the_original(name):
    model, batch = small(name).train(), batch_of(2, 1)
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    model(batch)
    frozen = stgraph.freeze(model)
    assert model.training and not any(p.requires_grad for p in frozen.parameters())
    torch.testing.assert_close(frozen(batch), model.eval()(batch), atol=1e-4, rtol=1e-4)


def test_streams():
    points, scores = torch.randn(5, 17, 2), torch.rand(5, 17) + 0.1
    scores[2, 7] = 0
    topology = get_topology("coco17")
    graph = lower(stgraph.build_graph(points, "coco17", scores), topology)
    names = ("joint", "bone", "joint-motion", "bone-motion")
    streams = Streams(names, topology.nodes["joint"])
    wrist = streams(graph.joint, graph.is_coordinate, graph.clip).x[0, 9].view(5, 4, 3)
    bone = points[:, 9] - points[:, 7]
    expected = [points[0, 9], bone[0], points[1, 9] - points[0, 9], bone[1] - bone[0]]
    torch.testing.assert_close(wrist[0, :, :2], torch.stack(expected))
    assert (wrist[..., 2] == scores[:, 9, None]).all()
    assert not wrist[2, 1, :2].any() and not wrist[1:3, 3, :2].any() and not wrist[4, 2:, :2].any()


def test_the_partner_stream_is_the_offset_from_the_others_in_the_same_clip():
    lone, pair, three = (torch.randn(count, 2, 17, 2) for count in (1, 2, 3))
    pair[1, 0, 9] = three[2, 0, 9] = 0
    topology = get_topology("coco17")
    graph = lower(build_batch([lone, pair, three], "coco17"), topology)
    streams = Streams(["partner"], topology.nodes["joint"])
    wrists = streams(graph.joint, graph.is_coordinate, graph.clip).x[:, 9]
    assert not wrists[0].any() and not wrists[1:3, 0].any()
    torch.testing.assert_close(wrists[1, 1], pair[0, 1, 9] - pair[1, 1, 9])
    torch.testing.assert_close(wrists[2], -wrists[1])
    torch.testing.assert_close(wrists[3, 0], three[0, 0, 9] - three[1, 0, 9])
    torch.testing.assert_close(wrists[3, 1], three[0, 1, 9] - three[1:, 1, 9].mean(0))


@pytest.mark.parametrize("name", RECIPES)
def test_three_channels_may_be_3d_or_2d_with_a_confidence(name):
    model, points = small(name), torch.rand(2, 1, 6, 25, 3)
    assert model(build_batch(points[..., :2], "ntu25", points[..., 2])).shape == (2, 5)
    assert model(build_batch(points, "ntu25")).shape == (2, 5)
