import subprocess
import sys

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader

import stgraph
from stgraph import StgraphError, build_batch, build_graph
from stgraph.graph import (
    EDGE_TYPES,
    SCALES,
    SkeletonDataset,
    ToSkeletonGraph,
    get_topology,
    lower,
    partition,
    space_time_graph,
)
from support import people

LINKS = ("joint", "link", "joint")


def assert_same_graph(a, b):
    assert a.node_types == b.node_types and a.edge_types == b.edge_types
    for ours, theirs in zip(a.stores, b.stores, strict=True):
        assert set(ours.keys()) == set(theirs.keys())
        for key, value in ours.items():
            assert value.equal(theirs[key]) if torch.is_tensor(value) else value == theirs[key], key


def test_schema_and_coordinate_subtraction():
    points = torch.randn(2, 6, 25, 3)
    graph = build_graph(points, "ntu25")
    assert graph.validate() and graph.edge_types == list(EDGE_TYPES)
    assert [list(graph[s].x.shape) for s in SCALES] == [[50, 6, 3], [20, 6, 3], [10, 6, 3]]
    assert graph["bone"].x[13].equal(points[1, :, 7] - points[1, :, 5])
    assert graph["part"].x[4].equal(points[0, :, 19] - points[0, :, 16])
    joints, bones = graph["joint", "up", "bone"].edge_index
    assert joints[bones == 3].tolist() == [6, 7, 21, 22]
    assert graph["bone", "down", "joint"].edge_index.equal(torch.stack([bones, joints]))


def test_a_confidence_is_last_and_never_subtracted():
    points, scores = people(0)
    scores[0, 2, 11] = 0
    graph = build_graph(points[0], "coco17", scores[0])
    torso = graph["bone"].x[0].numpy()
    assert np.allclose(
        torso[0, :2], points[0, 0, 5:7].mean(0) - points[0, 0, 11:13].mean(0), atol=1e-4
    )
    assert torso[0, 2] == scores[0, 0, [5, 6, 11, 12]].min()
    assert not torso[2].any() and not graph["bone"].valid[0, 2] and graph["bone"].valid[1, 2]


def test_what_makes_a_joint_invalid():
    points = np.ones((3, 17, 2))
    points[0, 1], points[1, 2, 0], points[2, 3, 1] = 0, np.nan, np.inf
    graph = build_graph(points, "coco17")
    assert (~graph["joint"].valid).nonzero().tolist() == [[1, 0], [2, 1], [3, 2]]
    assert all(graph[scale].x.isfinite().all() for scale in SCALES)
    assert build_graph(points, "coco17", np.ones((3, 17)))["joint"].valid[1, 0]
    assert build_graph(points, "coco17", valid=np.ones((3, 17), bool))["joint"].valid[1, 0]


def test_an_absent_person_is_no_node():
    points = np.zeros((3, 5, 17, 2))
    points[1, :4] = 1
    graph = build_graph(points, "coco17", track_ids=[7, 8, 9])
    assert graph["joint"].num_nodes == 17
    assert (graph.num_persons, graph.num_slots, graph.length, graph.track_ids) == (1, 3, 4, 8)


def test_physical_bones():
    points = torch.randn(4, 25, 3)
    graph = build_graph(points, "ntu25", bones="physical")
    parents = stgraph.get_layout("ntu25").parents
    expected = [points[:, joint] - points[:, up] for joint, up in enumerate(parents) if joint != up]
    assert graph["bone"].x.equal(torch.stack(expected))
    assert graph["joint", "up", "bone"].num_edges == 48


@pytest.mark.parametrize("bones", ["segments", "physical"])
def test_a_batch_equals_pygs_collation(bones):
    clips, scores = zip(
        *(people(seed, persons) for seed, persons in enumerate((2, 1, 1, 3))), strict=True
    )
    scores[1][:], scores[3][1] = 0, 0
    graphs = [build_graph(k, "coco17", s, bones=bones) for k, s in zip(clips, scores, strict=True)]
    batch = build_batch(clips, "coco17", scores, bones=bones)
    assert_same_graph(batch, Batch.from_data_list(graphs))
    assert batch.num_graphs == 4 and batch.num_persons.tolist() == [2, 0, 1, 2]
    for ours, theirs in zip(batch.to_data_list(), graphs, strict=True):
        assert_same_graph(ours, theirs)


def test_graphs_share_nothing_with_their_input_or_each_other():
    points = torch.ones(2, 17, 2)
    first = build_graph(points, "coco17")
    first[LINKS].edge_index.zero_()
    first["joint"].x.zero_()
    assert points.all() and build_graph(points, "coco17")[LINKS].edge_index.any()


@pytest.mark.parametrize(
    ("clips", "cause"),
    [
        ([np.ones((4, 18, 2))], "18 joints, but layout coco17 has 17"),
        ([np.ones((4, 17, 5))], "2 or 3"),
        ([np.ones((4, 17, 2)), np.ones((5, 17, 2))], "equal frames"),
        ([], "at least one"),
    ],
)
def test_bad_shapes(clips, cause):
    with pytest.raises(StgraphError, match=cause):
        build_batch(clips, "coco17")


@pytest.mark.parametrize(
    ("layout", "sums"),
    [("ntu25", [8.95, 7.3, 8.75]), ("openpose18", [6.666667, 4.916667, 6.416667])],
)
def test_partitions(layout, sums):
    topology = get_topology(layout)
    links, depths = topology.adjacency(LINKS), topology.nodes["joint"].depths
    uniform, distance, spatial = (
        partition(links, depths, s) for s in ("uniform", "distance", "spatial")
    )
    assert sorted(spatial.sum((1, 2)).tolist()) == pytest.approx(sorted(sums))
    assert torch.allclose(uniform.sum(-1), torch.tensor(1.0))
    assert torch.allclose(spatial.sum(0), uniform[0]) and distance[0].equal(spatial[0])
    child = next(joint for joint, depth in enumerate(depths) if depth == 3)
    assert spatial[1, child].nonzero().tolist() == [[topology.layout.parents[child]]]


def test_lowering_does_not_copy():
    batch = build_batch([torch.randn(2, 5, 25, 3)], "ntu25")
    dense = lower(batch, get_topology("ntu25"))
    assert dense.joint.x.data_ptr() == batch["joint"].x.data_ptr()
    assert sorted(dense.joint.edge_index().T.tolist()) == sorted(batch[LINKS].edge_index.T.tolist())


def test_transform_and_dataset():
    points, scores = people(0, 2)
    data = Data(
        keypoints=torch.tensor(points), confidence=torch.tensor(scores), y=torch.tensor([3])
    )
    graph = ToSkeletonGraph("coco17")(data)
    assert graph.y == 3 and graph["joint"].x.equal(build_graph(points, "coco17", scores)["joint"].x)
    clips = [people(seed, 1 + seed, frames=5 + seed)[0] for seed in range(3)]
    batch = next(iter(DataLoader(SkeletonDataset(clips, "coco17", [2, 0, 1], frames=4), 3)))
    assert batch.y.tolist() == [2, 0, 1]
    assert stgraph.create_model("stgcn", "coco17", 3, 2, preset="quick")(batch).shape == (3, 3)


def test_space_time_form_leaves_out_missing_joints():
    points = np.ones((3, 17, 2))
    points[1, 9] = 0
    data = space_time_graph(build_graph(points, "coco17"))
    source, target = data.edge_index
    across = data.edge_type == 1
    assert data.x.shape == (50, 2) and data.is_undirected()
    assert (int(across.sum()), int((~across).sum())) == (2 * (17 * 2 - 2), 2 * (16 * 3 - 1))
    assert data.node[source[across]].equal(data.node[target[across]])
    assert data.frame[source[~across]].equal(data.frame[target[~across]])


def test_builders_load_no_trainer_and_no_plugin():
    code = (
        "import stgraph, sys; stgraph.build_graph([[[1, 1]] * 17], 'coco17'); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not [name for name in modules if name.startswith(("stgraph_", "stgraph.training"))]
