"""What a workload hands to the timing loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

Batch = tuple[Tensor, ...]


@dataclass
class Workload:
    """A model and its data, both on the device. A batch is the model's inputs, then the loss's."""

    model: nn.Module
    loss: Callable[..., Tensor]
    optimizer: torch.optim.Optimizer
    batches: Sequence[tuple[Batch, Batch]]
    max_gradient_norm: float | None = None

    def objective(self, inputs: Batch, targets: Batch) -> Tensor:
        return self.loss(self.model(*inputs), *targets)

    def learn_from(self, loss: Tensor) -> None:
        loss.backward()
        if self.max_gradient_norm is not None:
            nn.utils.clip_grad_norm_(self.model.parameters(), self.max_gradient_norm)
        self.optimizer.step()


def on(device: torch.device, *tensors: Tensor) -> Batch:
    return tuple(tensor.to(device) for tensor in tensors)


def zipf(size: int, exponent: float, count: int) -> Tensor:
    """Draws `count` ids below `size`, id i with a weight of (i + 1) ** -exponent."""
    return torch.multinomial(torch.arange(1.0, size + 1) ** -exponent, count, replacement=True)
