"""CRAT-Pred with the short cut that Reprise's CGConv takes."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from peer.trajectory import WIDTH
from peer.workload import Workload


class NodeInteraction(nn.Module):
    """Applies CGConv's linear maps for each node, and not for each edge."""

    def __init__(self, plain: nn.Module) -> None:
        super().__init__()
        self.convs = plain.convs

    def forward(self, x: Tensor, centres: Tensor, edges: Tensor) -> Tensor:
        sources, targets = edges[0], edges[1]
        for conv in self.convs:
            weight = torch.cat([conv.lin_f.weight, conv.lin_s.weight])
            bias = torch.cat([conv.lin_f.bias, conv.lin_s.bias])
            of_target, of_source, of_displacement = weight.split([WIDTH, WIDTH, 2], 1)
            # In float32 under autocast too: atomic adds of bfloat16 are slow, and lose digits.
            place = F.linear(centres, of_displacement).float()
            as_target = F.linear(x, of_target, bias) + place
            as_source = F.linear(x, of_source) - place
            both = as_target.index_select(0, targets) + as_source.index_select(0, sources)
            gate, core = both.chunk(2, 1)
            messages = gate.sigmoid() * F.softplus(core)
            total = messages.new_zeros(x.shape).index_add_(0, targets, messages)
            x = (conv.bn(total) + x).relu()
        return x


def per_node(work: Workload) -> Workload:
    work.model.interaction = NodeInteraction(work.model.interaction)
    return work
