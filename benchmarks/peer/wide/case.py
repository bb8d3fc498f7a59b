"""A case, and the seeded draws of its shapes and values."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

# "single" is a batch of one. "strided" is large too, with operands that are not contiguous.
SIZES = ("single", "small", "large", "strided")

Function = Callable[..., Tensor]


@dataclass
class Case:
    run: Function
    inputs: Sequence[Tensor] = ()
    numbers: Sequence[int] = ()
    # Holds the weights, if `run` is not itself the module.
    module: nn.Module | None = None
    # Other ways to compute the same. The fastest counts.
    other_forms: Sequence[Function] = ()
    # How many of the first inputs get a gradient, if they are floats. None times no gradient.
    differentiated: int | None = 99
    # Of a random result, only the mean and the spread can be compared.
    is_random: bool = False
    tolerance: float = 1e-3


class Draw:
    """The same for one seed, case and size, whatever else is run."""

    def __init__(self, seed: int, name: str, size: str, folder: Path) -> None:
        self.size = size
        self.folder = folder
        self.is_large = size in ("large", "strided")
        self.random = random.Random(f"{seed} {name} {size}")
        # The images that each side lays out as its own convolution would leave them.
        self.convolved: list[Tensor] = []
        torch.manual_seed(self.random.getrandbits(32))

    def between(self, low: int, high: int, multiple: int = 1) -> int:
        """Uniform in the logarithm, so that it is seldom a round number."""
        value = math.exp(self.random.uniform(math.log(low), math.log(high)))
        return multiple * round(value / multiple)

    def scaled(self, small: tuple[int, int], large: tuple[int, int], multiple: int = 1) -> int:
        return self.between(*(large if self.is_large else small), multiple)

    def batch(self, small: tuple[int, int], large: tuple[int, int]) -> int:
        return 1 if self.size == "single" else self.scaled(small, large)

    def choice(self, *options: int) -> int:
        return self.random.choice(options)

    def matrix_shape(self) -> tuple[int, int]:
        if self.size == "single":
            return 1, self.between(300, 30_000)
        columns = self.scaled((17, 300), (60, 3000))
        return self.scaled((5000, 30_000), (400_000, 2_000_000)) // columns, columns

    def axis(self) -> int:
        """Of a matrix, and never one of length 1."""
        return 1 if self.size == "single" else self.choice(0, 1)

    def tensor(self, *shape: int, fill: Function = torch.randn) -> Tensor:
        """In the size "strided", its last two axes are swapped in memory."""
        if self.size == "strided" and len(shape) > 1:
            return fill(*shape[:-2], shape[-1], shape[-2]).mT
        return fill(*shape)

    def matrix(self, fill: Function = torch.randn) -> Tensor:
        return self.tensor(*self.matrix_shape(), fill=fill)

    def images(self, channels: int | None = None, axes: int = 2) -> Tensor:
        """Contiguous in the size "large", and otherwise as a convolution leaves them."""
        batch = self.batch((2, 8), (9, 32))
        channels = channels or self.between(24, 160, 8)
        elements = (
            self.between(60_000, 250_000)
            if batch == 1
            else self.scaled((50_000, 300_000), (500_000, 2_000_000))
        )
        side = max(7, round((elements / batch / max(channels, 16)) ** (1 / axes)))
        x = torch.randn(batch, channels, *[side] * axes)
        if self.size == "large" or channels == 3:
            return x
        self.convolved.append(x.contiguous(memory_format=torch.channels_last) if axes == 2 else x)
        return self.convolved[-1]


Cases = dict[str, Callable[[Draw], Case]]


def positive(*shape: int) -> Tensor:
    return torch.rand(*shape) * 3 + 0.1


def booleans(*shape: int) -> Tensor:
    return torch.rand(*shape) < 0.5


def uniform_dropout(x: Tensor, p: float) -> Tensor:
    """On a CPU, uniform draws are several times faster than PyTorch's Bernoulli draws."""
    return x * torch.rand_like(x).ge_(p).div_(1 - p)
