"""Each case with the short cuts that Reprise takes, in the form that is fastest on a CPU.

The LSTMs and the CNNs have none. `python -m peer.forms_test` checks the losses and the gradients.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from peer import gcn_expert, text_expert, trajectory_expert
from peer.sparse import EagerSparseMatrix
from peer.text import HEADS, WIDTH
from peer.workload import Workload


class SparseFieldGcn(nn.Module):
    """Computes only the loss's receptive field, with the features and both hops sparse."""

    def __init__(self, work: Workload) -> None:
        super().__init__()
        x, first_hop, second_hop = gcn_expert.receptive_field(work)
        self.features = EagerSparseMatrix(x, dropout=0.5)
        self.first_hop = EagerSparseMatrix(first_hop)
        self.second_hop = EagerSparseMatrix(second_hop)
        self.first, self.second = work.model.convs
        # In place, so that the optimizer keeps its parameter. It is [inputs, hidden] from here on.
        self.first.lin.weight.data = self.first.lin.weight.data.t().contiguous()

    def forward(self) -> Tensor:
        h = self.first_hop(self.features(self.first.lin.weight)) + self.first.bias
        h = F.linear(F.dropout(h.relu_(), 0.5), self.second.lin.weight)
        return self.second_hop(h) + self.second.bias


class RaggedText(text_expert.PackedText):
    """Attends text by text, so that not even attention sees padding."""

    def __init__(self, plain: nn.Module, is_real: Tensor) -> None:
        super().__init__(plain, is_real, torch.float32)
        self.lengths: list[int] = is_real.sum(1).tolist()

    def _attend_each(self, attention: nn.Module, queries: Tensor, x: Tensor) -> Tensor:
        """`queries` are the rows of `x`, or one for each text."""

        def by_head(rows: Tensor) -> list[Tensor]:
            lengths = self.lengths if len(rows) == len(x) else 1
            texts = rows.view(len(rows), HEADS, -1).split(lengths)
            return [text.transpose(0, 1) for text in texts]

        weights, biases = attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3)
        q, k, v = map(F.linear, (queries, x, x), weights, biases)
        texts = zip(by_head(q * (WIDTH // HEADS) ** -0.5), by_head(k), by_head(v), strict=True)
        mixed = [F.dropout((q @ k.mT).softmax(-1), attention.dropout) @ v for q, k, v in texts]
        return torch.cat([text.transpose(0, 1) for text in mixed]).flatten(1)

    def _attend_from_all(self, attention: nn.Module, x: Tensor) -> Tensor:
        return self._attend_each(attention, x, x)

    def _attend_from_first(self, attention: nn.Module, x: Tensor) -> Tensor:
        return self._attend_each(attention, x.index_select(0, self.first_tokens), x)


class UnfusedInteraction(trajectory_expert.NodeInteraction):
    """Keeps the two maps apart, since a CPU's element-wise ops are slow on halves of rows."""

    def _gate_and_core(
        self, conv: nn.Module, x: Tensor, centres: Tensor, edges: Tensor
    ) -> Sequence[Tensor]:
        return [
            trajectory_expert.on_edges(linear.weight, linear.bias, x, centres, edges)
            for linear in (conv.lin_f, conv.lin_s)
        ]


def rewrite(case: str, work: Workload) -> Workload:
    """The workload as an expert would write it, on the same parameters."""
    inputs, targets = work.batches[0]
    if case == "gcn/large":
        x, adjacency = inputs
        model = gcn_expert.NarrowGcn(work.model, EagerSparseMatrix(adjacency))
        return replace(work, model=model, batches=[((x,), targets)])
    if case.startswith("gcn/"):
        return replace(work, model=SparseFieldGcn(work), batches=[((), targets)])
    if case == "text/agnews":
        (ids,) = inputs
        ragged = RaggedText(work.model, ids != 0)
        return replace(work, model=ragged, batches=[((ids[ids != 0],), targets)])
    if case == "traj/crat":
        work.model.interaction = UnfusedInteraction(work.model.interaction)
    return work
