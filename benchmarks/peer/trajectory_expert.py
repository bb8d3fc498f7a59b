"""CRAT-Pred with the short cut that Reprise's CGConv takes."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from peer.trajectory import WIDTH
from peer.workload import Workload


def on_edges(weight: Tensor, bias: Tensor, x: Tensor, centres: Tensor, edges: Tensor) -> Tensor:
    """A linear map of each edge's target, source and displacement."""
    of_target, of_source, of_displacement = weight.split([WIDTH, WIDTH, 2], 1)
    place = F.linear(centres, of_displacement)
    if x.is_cuda:  # In float32 under autocast too: atomic adds of bfloat16 are slow.
        place = place.float()
    as_target = F.linear(x, of_target, bias) + place
    as_source = F.linear(x, of_source) - place
    return as_target.index_select(0, edges[1]).add_(as_source.index_select(0, edges[0]))


class NodeInteraction(nn.Module):
    """Applies CGConv's linear maps for each node, and not for each edge."""

    def __init__(self, plain: nn.Module) -> None:
        super().__init__()
        self.convs = plain.convs

    def _gate_and_core(
        self, conv: nn.Module, x: Tensor, centres: Tensor, edges: Tensor
    ) -> Sequence[Tensor]:
        weight = torch.cat([conv.lin_f.weight, conv.lin_s.weight])
        bias = torch.cat([conv.lin_f.bias, conv.lin_s.bias])
        return tuple(on_edges(weight, bias, x, centres, edges).chunk(2, 1))

    def forward(self, x: Tensor, centres: Tensor, edges: Tensor) -> Tensor:
        for conv in self.convs:
            gate, core = self._gate_and_core(conv, x, centres, edges)
            messages = gate.sigmoid() * F.softplus(core)
            total = messages.new_zeros(x.shape).index_add_(0, edges[1], messages)
            x = (conv.bn(total) + x).relu()
        return x


def per_node(work: Workload) -> Workload:
    work.model.interaction = NodeInteraction(work.model.interaction)
    return work
