"""Save results that involve sparse reductions. Usage: scatter_results.py OUT [OTHER_TO_COMPARE]"""

import sys

import torch
import torch_geometric
from torch_geometric.nn import SAGEConv
from torch_geometric.utils import scatter, segment

import stgraph

torch.manual_seed(0)
clips = [torch.randn(persons, 12, 25, 3) for persons in (1, 2, 1)]
batch = stgraph.build_batch(clips, "ntu25")
joints, up = batch["joint"], batch["joint", "up", "bone"].edge_index
x = joints.x.requires_grad_()
results = {
    "scatter": scatter(x, joints.batch, reduce="max"),
    "segment": segment(x, joints.ptr, reduce="mean"),
    "message passing": SAGEConv(3, 8, "max", node_dim=0)((x, batch["bone"].x), up),
    "tohjm": stgraph.create_model("tohjm", "ntu25", 5, preset="quick")(batch),
    "example": stgraph.create_model("example", "ntu25", 5, preset="quick")(batch),
}
results["gradient"] = torch.autograd.grad(sum(y.square().sum() for y in results.values()), x)[0]
torch.save(results, sys.argv[1])
in_use = torch_geometric.typing.WITH_TORCH_SCATTER
assert in_use == (len(sys.argv) > 2), f"torch-scatter in use: {in_use}"
if in_use:
    torch.testing.assert_close(results, torch.load(sys.argv[2]), rtol=1e-4, atol=1e-5)
    print("The results are the same with and without torch-scatter.")
