from pathlib import Path

import numpy as np
import pytest

import stgraph
from stgraph import Clip, Layout, StgraphError, get_layout, testing
from stgraph.skeleton import BUILT_IN, common_layout, convert_layout
from support import dump, people

JOINTS = {"ntu25": 25, "openpose18": 18, "body25": 25, "coco17": 17, "halpe26": 26}
JOINTS |= {"kinect20": 20, "mediapipe33": 33, "h36m17": 17, "hand21": 21}


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_layouts(name):
    layout = get_layout(name)
    assert (layout.num_joints, len(layout.bones), len(layout.parts)) == (JOINTS[name], 10, 5)
    for left, right in layout.pairs:
        assert (
            layout.joints[left].replace("l_", "r_", 1).replace("left", "right")
            == layout.joints[right]
        )
    testing.check_layout(name)


@pytest.mark.parametrize("seed", range(25))
def test_any_tree_gets_groups(seed):
    random = np.random.default_rng(seed)
    count = int(random.integers(2, 30))
    order = random.permutation(count).tolist()
    parents = {joint: order[random.integers(max(place, 1))] for place, joint in enumerate(order)}
    layout = Layout("tree", [f"j{i}" for i in range(count)], [parents[i] for i in range(count)])
    assert sorted(joint for bone in layout.bones for joint in bone.members) == list(range(count))
    assert all(bone.start != bone.end for bone in layout.bones)
    testing.check_layout(layout)


def test_layout_file_with_groups_and_a_byte_order_mark():
    text = '\ufeffjoints = ["a", "b", "c"]\r\nparents = [0, 0, 1]\r\n'
    text += 'bones = [{name = "ab", members = [0, 1]}, {name = "bc", members = [2]}]\r\n'
    layout = get_layout(dump(Path("arm.toml"), text))
    graph = stgraph.build_graph(np.array([[[1.0, 1], [2, 3], [5, 4]]]), "arm.toml")
    assert layout.name == "arm"
    assert graph["bone"].x[:, 0].tolist() == [[1, 2], [3, 1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("parents = [0, 0]", "3 joints but 2 parents"),
        ("parents = [0, 2, 1]", "cycle"),
        ("parents = [0, 1, 1]", "exactly one joint"),
        ("parents = [0, 0, 7]", "parent 7"),
        ("parents = [0, 0, 0]\npairs = [[1, 9]]", "pairs"),
        ("parent = [0, 0, 0]", "Did you mean 'parents'"),
        ('parents = [0, 0, 0]\nbones = [{name = "x", members = [0]}]', "exactly one bone"),
        ("parents = [0, 0", "not a usable layout"),
    ],
)
def test_bad_layout_files_name_the_cause(text, cause):
    with pytest.raises(StgraphError, match=f"bad.toml.*{cause}|{cause}"):
        get_layout(dump(Path("bad.toml"), 'joints = ["a", "b", "c"]\n' + text))


@pytest.mark.parametrize(
    ("source", "target", "taken"),
    [
        ("body25", "openpose18", [*range(8), *range(9, 19)]),
        ("openpose18", "coco17", [0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10]),
        ("mediapipe33", "coco17", [0, 2, 5, 7, 8, *range(11, 17), *range(23, 29)]),
        ("ntu25", "kinect20", [0, 1, 20, *range(3, 20)]),
    ],
)
def test_conversion_by_name(source, target, taken):
    points, scores = people(0, joints=JOINTS[source])
    clip = convert_layout(Clip(points, get_layout(source), scores), get_layout(target))
    assert np.array_equal(clip.keypoints, points[:, :, taken])


def test_a_midpoint_is_missing_when_one_of_its_ends_is():
    points, scores = people(0)
    scores[0, 3, 5] = 0
    clip = convert_layout(Clip(points, get_layout("coco17"), scores), get_layout("openpose18"))
    assert np.allclose(clip.keypoints[0, 0, 1], points[0, 0, 5:7].mean(0))
    assert clip.valid[0, :, 1].tolist() == [frame != 3 for frame in range(12)]


def test_impossible_conversion_and_common_joints():
    clip = Clip(people(0)[0], get_layout("coco17"))
    with pytest.raises(StgraphError, match=r"lacks .*l_hand"):
        convert_layout(clip, get_layout("ntu25"))
    assert (
        common_layout([get_layout("body25"), get_layout("mediapipe33"), clip.layout]) == clip.layout
    )
    assert common_layout([get_layout("ntu25"), clip.layout]).joints == clip.layout.joints[5:]
