"""Models written from plain ops, as in benchmarks/steps/user_models.cpp."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from peer.workload import Workload, on

INPUTS, HIDDEN = 16, 64
STEPS, CLASSES = 32, 10
PARTS, OUTPUTS = 8, 32


class Gru(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.reset_x, self.update_x, self.new_x = (nn.Linear(INPUTS, HIDDEN) for _ in range(3))
        self.reset_h, self.update_h, self.new_h = (nn.Linear(HIDDEN, HIDDEN) for _ in range(3))
        self.head = nn.Linear(HIDDEN, CLASSES)

    def forward(self, xs: Tensor) -> Tensor:
        h = xs.new_zeros(xs.size(1), HIDDEN)
        for x in xs:
            reset = torch.sigmoid(self.reset_x(x) + self.reset_h(h))
            update = torch.sigmoid(self.update_x(x) + self.update_h(h))
            fresh = torch.tanh(self.new_x(x) + reset * self.new_h(h))
            h = (1 - update) * fresh + update * h
        return self.head(h)


class Mdn(nn.Module):
    """Gives each sample's log-likelihood."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(INPUTS, HIDDEN), nn.Linear(HIDDEN, HIDDEN)
        self.logits = nn.Linear(HIDDEN, PARTS)
        self.means, self.scales = (nn.Linear(HIDDEN, PARTS * OUTPUTS) for _ in range(2))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        def mish(z: Tensor) -> Tensor:
            return z * torch.tanh(F.softplus(z))

        h = mish(self.second(mish(self.first(x))))
        centre = self.means(h).view(-1, PARTS, OUTPUTS)
        log_scale = 3 * torch.tanh(self.scales(h).view(-1, PARTS, OUTPUTS) / 3)
        errors = (y - centre) * torch.exp(-log_scale)
        density = -0.5 * errors.square() - log_scale - 0.5 * math.log(2 * math.pi)
        return torch.logsumexp(F.log_softmax(self.logits(h), 1) + density.sum(2), 1)


def gru(device: torch.device) -> Workload:
    batch = 256
    inputs = on(device, torch.randn(STEPS, batch, INPUTS))
    labels = on(device, torch.randint(CLASSES, (batch,)))
    model = Gru().to(device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    return Workload(model, F.cross_entropy, optimizer, [(inputs, labels)])


def mdn(device: torch.device) -> Workload:
    batch = 8192
    inputs = on(device, torch.randn(batch, INPUTS), torch.randn(batch, 1, OUTPUTS))
    model = Mdn().to(device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    return Workload(model, lambda likelihoods: -likelihoods.mean(), optimizer, [(inputs, ())])


CASES: dict[str, Callable[[torch.device], Workload]] = {"user/gru": gru, "user/mdn": mdn}
