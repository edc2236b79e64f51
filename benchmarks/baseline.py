"""ST-GCN and ST-GCN++ as toolboxes usually write them: plain PyTorch, on padded arrays.

The layers and their names follow PYSKL's, so that its checkpoints load here and the reverse.
"""

import torch
from torch import nn

from stgraph.graph import get_topology, partition

WIDTHS = (64, 64, 64, 64, 128, 128, 128, 256, 256, 256)
STRIDES = (1, 1, 1, 1, 2, 1, 1, 2, 1, 1)


class Temporal(nn.Module):
    def __init__(self, before, width, kernel, stride, dilation=1, norm=True):
        super().__init__()
        padding = dilation * (kernel // 2)
        self.conv = nn.Conv2d(before, width, (kernel, 1), (stride, 1), (padding, 0), (dilation, 1))
        self.bn = nn.BatchNorm2d(width) if norm else nn.Identity()

    def forward(self, x):
        return self.bn(self.conv(x))


class Spatial(nn.Module):
    def __init__(self, before, width, adjacency, plus):
        super().__init__()
        self.conv, self.bn = nn.Conv2d(before, 3 * width, 1), nn.BatchNorm2d(width)
        self.plus = plus
        if plus:
            self.A = nn.Parameter(adjacency.clone())
            self.down = nn.Identity() if before == width else pointwise(before, width)
        else:
            self.register_buffer("A", adjacency.clone())
            self.PA = nn.Parameter(torch.ones_like(adjacency))

    def forward(self, x):
        subsets = self.conv(x).unflatten(1, (3, -1))
        y = torch.einsum("nkctv,kvw->nctw", subsets, self.A if self.plus else self.A * self.PA)
        y = self.bn(y.contiguous())
        return (y + self.down(x) if self.plus else y).relu()


def pointwise(before, width, *rest):
    return nn.Sequential(nn.Conv2d(before, width, 1), nn.BatchNorm2d(width), *rest)


class Branches(nn.Module):
    def __init__(self, width, stride):
        super().__init__()
        share = width // 6
        sizes = [width - 5 * share, share, share, share]
        self.branches = nn.ModuleList(
            pointwise(
                width, size, nn.ReLU(), Temporal(size, size, 3, stride, index + 1, norm=False)
            )
            for index, size in enumerate(sizes)
        )
        self.branches.append(
            pointwise(width, share, nn.ReLU(), nn.MaxPool2d((3, 1), (stride, 1), (1, 0)))
        )
        self.branches.append(nn.Conv2d(width, share, 1, (stride, 1)))
        self.transform = nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, width, 1))
        self.bn = nn.BatchNorm2d(width)

    def forward(self, x):
        return self.bn(self.transform(torch.cat([branch(x) for branch in self.branches], 1)))


class Block(nn.Module):
    def __init__(self, before, width, stride, adjacency, plus, first):
        super().__init__()
        self.gcn = Spatial(before, width, adjacency, plus)
        self.tcn = Branches(width, stride) if plus else Temporal(width, width, 9, stride)
        same = before == width and stride == 1
        self.residual = (
            None if first else nn.Identity() if same else Temporal(before, width, 1, stride)
        )

    def forward(self, x):
        y = self.tcn(self.gcn(x))
        return (y if self.residual is None else y + self.residual(x)).relu()


class Network(nn.Module):
    """[clips, persons, frames, joints, channels] to [clips, classes]."""

    def __init__(self, kind, layout, channels, classes, widths=WIDTHS, strides=STRIDES):
        super().__init__()
        plus, topology = kind == "stgcnpp", get_topology(layout)
        links, joints = topology.adjacency(("joint", "link", "joint")), topology.nodes["joint"]
        adjacency = partition(
            links, joints.depths, "directed" if plus else "spatial"
        ).mT.contiguous()
        self.backbone, self.cls_head = nn.Module(), nn.Module()
        self.backbone.data_bn = nn.BatchNorm1d(len(joints) * channels)
        shapes = zip([channels, *widths], widths, strides, strict=False)
        self.backbone.gcn = nn.Sequential(
            *(Block(*shape, adjacency, plus, first=not index) for index, shape in enumerate(shapes))
        )
        self.cls_head.fc_cls = nn.Linear(widths[-1], classes)

    def forward(self, clips):
        count, persons, frames, joints, channels = clips.shape
        x = self.backbone.data_bn(clips.permute(0, 1, 3, 4, 2).reshape(count * persons, -1, frames))
        x = x.view(-1, joints, channels, frames).permute(0, 2, 3, 1).contiguous()
        pooled = self.backbone.gcn(x).mean((2, 3)).view(count, persons, -1).mean(1)
        return self.cls_head.fc_cls(pooled)
