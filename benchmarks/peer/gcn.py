"""Graph convolution, after PyTorch Geometric's example, at the sizes of Cora and ogbn-arxiv.

torch_geometric is imported late, so that it adds nothing to the peak memory of other workloads.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from peer.workload import Workload, on, zipf

LARGE_NODES, LARGE_EDGES, LARGE_LABELS = 169_343, 2_300_000, 90_941


class Gcn(nn.Module):
    def __init__(self, widths: Sequence[int], input_dropout: float) -> None:
        from torch_geometric.nn import GCNConv

        super().__init__()
        self.input_dropout = input_dropout
        self.convs = nn.ModuleList(
            GCNConv(a, b, normalize=False) for a, b in itertools.pairwise(widths)
        )

    def forward(self, x: Tensor, *graph: Tensor) -> Tensor:
        x = self.convs[0](F.dropout(x, self.input_dropout), *graph)
        for conv in self.convs[1:]:
            x = conv(F.dropout(x.relu(), 0.5), *graph)
        return x


def power_law_graph(nodes: int, edges: int) -> tuple[Tensor, Tensor]:
    """A simple symmetric graph (degree exponent 2.5), with GCN's self-loops and weights added."""
    from torch_geometric.nn.conv.gcn_conv import gcn_norm
    from torch_geometric.utils import sort_edge_index

    a, b = torch.randperm(nodes)[zipf(nodes, 2 / 3, 2 * edges)].view(2, -1)
    pairs = (torch.minimum(a, b) * nodes + torch.maximum(a, b))[a != b].unique()
    pairs = pairs[torch.randperm(len(pairs))[: edges // 2]]
    half = torch.stack([pairs // nodes, pairs % nodes])
    index, weight = gcn_norm(torch.cat([half, half.flip(0)], dim=1), num_nodes=nodes)
    index, weight = sort_edge_index(index, weight, nodes)
    return index, weight


def leading_rows_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits[: len(labels)], labels)


def cora(hidden: int, device: torch.device) -> Workload:
    x = F.normalize((torch.rand(2708, 1433) < 0.0127).float(), p=1, dim=1)
    batch = on(device, x, *power_law_graph(2708, 10_556)), on(device, torch.randint(7, (140,)))
    model = Gcn([1433, hidden, 7], input_dropout=0.5).to(device)
    first, second = (conv.parameters() for conv in model.convs)
    groups = [{"params": first, "weight_decay": 5e-4}, {"params": second}]
    optimizer = torch.optim.Adam(groups, 0.01, fused=True)
    return Workload(model, leading_rows_loss, optimizer, [batch])


def large(device: torch.device) -> Workload:
    nodes = LARGE_NODES
    # CSR, because an edge list would materialise one 256-wide message per edge.
    index, weight = power_law_graph(nodes, LARGE_EDGES)
    adjacency = torch.sparse_coo_tensor(
        index, weight, (nodes, nodes), check_invariants=True
    ).to_sparse_csr()
    inputs = on(device, torch.randn(nodes, 128), adjacency)
    batch = inputs, on(device, torch.randint(40, (LARGE_LABELS,)))
    model = Gcn([128, 256, 256, 40], input_dropout=0.0).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 0.01, fused=True)
    return Workload(model, leading_rows_loss, optimizer, [batch])


CASES: dict[str, Callable[[torch.device], Workload]] = {
    "gcn/h16": partial(cora, 16),
    "gcn/h256": partial(cora, 256),
    "gcn/large": large,
}
