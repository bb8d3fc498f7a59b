"""Times one whole float32 training step (forward, loss, backward, update) on seeded random data."""

import itertools
import math
import resource
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from peer import gcn, lstm, text, timing, trajectory, user_models, vision
from peer.workload import Batch, Workload

CASES = {
    **gcn.CASES,
    **lstm.CASES,
    **text.CASES,
    **trajectory.CASES,
    **user_models.CASES,
    **vision.CASES,
}
MODES = ("eager", "tuned", "compile")


def uniform_dropout(
    x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout from uniform draws, which on a CPU is several times faster than Bernoulli draws."""
    return x * torch.rand_like(x).ge_(p).div_(1 - p) if training and p > 0 else x


def make_step(work: Workload, mode: str) -> Callable[[], None]:
    """Returns a function that trains on the next batch."""

    def objective(inputs: Batch, targets: Batch) -> Tensor:
        return work.loss(work.model(*inputs), *targets)

    forward = objective
    if mode == "compile":
        cuda_graphs = "reduce-overhead" if next(work.model.parameters()).is_cuda else None
        forward = torch.compile(objective, dynamic=False, mode=cuda_graphs)
    batches = itertools.cycle(work.batches)

    def step() -> None:
        work.optimizer.zero_grad()
        loss = forward(*next(batches))
        loss.backward()
        if work.max_gradient_norm is not None:
            torch.nn.utils.clip_grad_norm_(work.model.parameters(), work.max_gradient_norm)
        work.optimizer.step()
        if not math.isfinite(value := loss.item()):  # On a GPU this waits for the whole step.
            raise FloatingPointError(f"the loss became {value}, so the timing would mean nothing")

    return step


def measure(case: str, mode: str, device: torch.device, min_seconds: float) -> dict[str, float]:
    torch.backends.cudnn.benchmark = True
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")  # TF32, which cuDNN uses already.
    work = CASES[case](device)
    if mode == "tuned":
        F.dropout = uniform_dropout
        work = work.tuned(work) if work.tuned else work
    times = timing.measure(make_step(work, mode), min_seconds)
    return times | {"peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}
