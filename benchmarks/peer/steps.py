"""Times one whole training step (forward, loss, backward, update) on seeded random data."""

import itertools
import math
import resource
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from peer import cpu_expert, gcn, lstm, text, timing, trajectory, user_models, vision
from peer.workload import Workload

CASES = {
    **gcn.CASES,
    **lstm.CASES,
    **text.CASES,
    **trajectory.CASES,
    **user_models.CASES,
    **vision.CASES,
}
# Without the instructions bfloat16 is emulated, and so slow that nobody would use it.
HAS_BF16 = torch.ops.mkldnn._is_mkldnn_bf16_supported()
TUNED_MODES = ("tuned", "tuned_bf16") if HAS_BF16 else ("tuned",)
MODES = ("eager", "compile", *TUNED_MODES)


def uniform_dropout(
    x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout from uniform draws, which on a CPU is several times faster than Bernoulli draws."""
    return x * torch.rand_like(x).ge_(p).div_(1 - p) if training and p > 0 else x


def read_loss(loss: Tensor) -> None:
    """Ends a step. On a GPU this waits for all of it."""
    if not math.isfinite(value := loss.item()):
        raise FloatingPointError(f"the loss became {value}, so the timing would mean nothing")


def make_step(work: Workload, mode: str) -> Callable[[], None]:
    """Returns a function that trains on the next batch."""
    forward = torch.compile(work.objective, dynamic=False) if mode == "compile" else work.objective
    if mode.endswith("_bf16"):
        forward = torch.autocast("cpu", torch.bfloat16)(forward)
    batches = itertools.cycle(work.batches)

    def step() -> None:
        work.optimizer.zero_grad()
        loss = forward(*next(batches))
        work.learn_from(loss)
        read_loss(loss)

    return step


def measure(case: str, mode: str, device: torch.device, min_seconds: float) -> dict[str, float]:
    """In one of the CPU's modes. The GPU's are in gpu_steps.py."""
    work = CASES[case](device)
    if mode in TUNED_MODES:
        F.dropout = uniform_dropout
        work = cpu_expert.rewrite(case, work)
    times = timing.measure(make_step(work, mode), min_seconds)
    return times | {"peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}
