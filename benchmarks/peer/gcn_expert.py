"""The graph networks with the short cuts that examples/gcn takes. cpu_expert.py builds on them."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from peer.sparse import SparseMatrix
from peer.workload import Workload

ALIGNMENT = 8  # cuBLAS keeps its fastest kernels for sizes that are multiples of this.


def _aligned(matrix: Tensor) -> Tensor:
    rows, columns = matrix.shape
    return F.pad(matrix, (0, -columns % ALIGNMENT, 0, -rows % ALIGNMENT)).contiguous()


def receptive_field(work: Workload) -> tuple[Tensor, Tensor, Tensor]:
    """The features within two hops of a labelled node, and the two hops as dense matrices."""
    (((x, index, weight), (labels,)),) = work.batches
    adjacency = x.new_zeros(len(x), len(x)).index_put_((index[1], index[0]), weight)
    near = adjacency[: len(labels)].any(0)
    far = adjacency[near].any(0)
    return x[far], adjacency[near][:, far], adjacency[: len(labels), near]


class DenseFeatures(nn.Module):
    """Calling it multiplies a weight by the features, after dropout on those."""

    def __init__(self, x: Tensor) -> None:
        super().__init__()
        self.register_buffer("x", x)

    def forward(self, weight: Tensor) -> Tensor:
        return F.dropout(self.x, 0.5) @ weight


class FieldGcn(nn.Module):
    """Computes only the nodes within two hops of a labelled one: the loss's receptive field.

    So few are left that each hop is fastest as a dense product, which is one kernel.
    """

    def __init__(self, work: Workload, dtype: torch.dtype, sparse_features: bool) -> None:
        super().__init__()
        x, first_hop, second_hop = receptive_field(work)
        self.register_buffer("first_hop", _aligned(first_hop).to(dtype))
        self.register_buffer("second_hop", _aligned(second_hop)[: len(second_hop)].to(dtype))
        x = _aligned(x)
        self.features = (
            SparseMatrix(x, torch.float32, short_rows=True, dropout=0.5)
            if sparse_features
            else DenseFeatures(x.to(dtype))
        )
        first, second = work.model.convs
        # In place, so that the optimizer keeps its parameter. It is [inputs, hidden] from here on.
        first.lin.weight.data = _aligned(first.lin.weight.data.t())
        self.first_weight, self.first_bias = first.lin.weight, first.bias
        self.second_weight, self.second_bias = second.lin.weight, second.bias

    def forward(self) -> Tensor:
        h = torch.addmm(self.first_bias, self.first_hop, self.features(self.first_weight))
        h = F.linear(F.dropout(h.relu(), 0.5), self.second_weight)
        return torch.addmm(self.second_bias, self.second_hop, h)


def on_receptive_field(work: Workload, dtype: torch.dtype, sparse_features: bool) -> Workload:
    ((_, targets),) = work.batches
    model = FieldGcn(work, dtype, sparse_features)
    return replace(work, model=model, loss=F.cross_entropy, batches=[((), targets)])


class NarrowGcn(nn.Module):
    """Aggregates on the narrower side of each weight, so the first layer's needs no gradient."""

    def __init__(self, plain: nn.Module, adjacency: SparseMatrix) -> None:
        super().__init__()
        self.convs, self.aggregate = plain.convs, adjacency

    def forward(self, x: Tensor) -> Tensor:
        *hidden, last = self.convs
        for conv in hidden:
            x = F.dropout(F.linear(self.aggregate(x), conv.lin.weight, conv.bias).relu_(), 0.5)
        return self.aggregate(F.linear(x, last.lin.weight)) + last.bias


def _loss_of_many_rows(logits: Tensor, labels: Tensor) -> Tensor:
    # With its own reduction, cross_entropy would give all the rows to one block of threads.
    return F.cross_entropy(logits[: len(labels)], labels, reduction="none").mean()


def on_narrow_side(work: Workload, dtype: torch.dtype) -> Workload:
    """`dtype` is that of the sparse products."""
    (((x, adjacency), targets),) = work.batches
    model = NarrowGcn(work.model, SparseMatrix(adjacency, dtype))
    return replace(work, model=model, loss=_loss_of_many_rows, batches=[((x.to(dtype),), targets)])
