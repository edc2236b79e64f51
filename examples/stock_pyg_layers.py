"""stgraph's graphs through PyG's DataLoader into stock layers: HeteroConv, to_hetero and GCN."""

import torch
from torch import nn
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GATConv, GCNConv, HeteroConv, SAGEConv, global_mean_pool, to_hetero

from stgraph.graph import EDGE_TYPES, SCALES, FlattenTime, SkeletonDataset, ToSpaceTime
from stgraph_datasets.demo import perform

ACTIONS = ["wave", "squat", "walk"]
FRAMES, WIDTH = 8, 32


class Hetero(nn.Module):
    """Any network over the three scales, pooled over the joints."""

    def __init__(self, body):
        super().__init__()
        self.body, self.head = body, nn.Linear(WIDTH, len(ACTIONS))

    def forward(self, batch):
        x = self.body(batch.x_dict, batch.edge_index_dict)["joint"].relu()
        return self.head(global_mean_pool(x, batch["joint"].batch, batch.num_graphs))


class Sage(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = SAGEConv((-1, -1), WIDTH), SAGEConv((-1, -1), WIDTH)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


class SpaceTime(nn.Module):
    """On one homogeneous graph, with a node for each joint in each frame."""

    def __init__(self):
        super().__init__()
        self.first, self.second = GCNConv(3, WIDTH), GATConv(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, len(ACTIONS))

    def forward(self, batch):
        x = self.second(self.first(batch.x, batch.edge_index).relu(), batch.edge_index).relu()
        return self.head(global_mean_pool(x, batch.batch, batch.num_graphs))


def train(model, transform):
    """Return the first and the last epoch's loss."""
    clips = [perform(action, subject) for subject in range(4) for action in ACTIONS]
    labels = [0, 1, 2] * 4
    dataset = SkeletonDataset(clips, labels=labels, frames=FRAMES, transform=transform)
    batches = list(DataLoader(dataset, batch_size=6, shuffle=True))
    model(batches[0])  # Gives the lazy layers their sizes.
    optimiser, losses = torch.optim.Adam(model.parameters(), 0.005), []
    for _ in range(15):
        losses.append(0.0)
        for batch in batches:
            loss = nn.functional.cross_entropy(model(batch), batch.y)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses[-1] += loss.item() / len(batches)
    return losses[0], losses[-1]


torch.manual_seed(0)
by_edge_type = HeteroConv({kind: SAGEConv((-1, -1), WIDTH) for kind in EDGE_TYPES})
losses = {
    "HeteroConv": train(Hetero(by_edge_type), FlattenTime()),
    "to_hetero": train(Hetero(to_hetero(Sage(), (list(SCALES), list(EDGE_TYPES)))), FlattenTime()),
    "GCNConv and GATConv": train(SpaceTime(), ToSpaceTime()),
}
for name, (first, last) in losses.items():
    print(f"{name}: loss {first:.3f} -> {last:.3f}")
