"""One form of a case, in one of the GPU's modes: made ready first, and timed later."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from peer import capture, steps, timing
from peer.workload import Batch, Workload

WARM_UP_STEPS = 2  # The first creates the optimizer's state, so only the second is like the rest.


@dataclass(frozen=True)
class Mode:
    is_captured: bool = False
    is_compiled: bool = False
    dtype: torch.dtype = torch.float32


class Trainer:
    def __init__(self, work: Workload, mode: Mode) -> None:
        self._work, self._mode = work, mode
        self._device = next(work.model.parameters()).device
        self._batches = itertools.cycle(work.batches)
        self._inputs, self._targets = work.batches[0]
        # A graph reads fixed addresses, so a batch that changes is copied there.
        self._copies_batches = mode.is_captured and len(work.batches) > 1
        if self._copies_batches:
            self._inputs = tuple(tensor.clone() for tensor in self._inputs)
            self._targets = tuple(tensor.clone() for tensor in self._targets)
        for group in work.optimizer.param_groups:
            if "capturable" in group:  # SGD has no such option: it is one foreach kernel anyway.
                group["capturable"] = mode.is_captured
        self._objective: Callable[[Batch, Batch], Tensor] = work.objective
        if mode.is_compiled:
            self._objective = torch.compile(work.objective, dynamic=False)

    def warm_up(self) -> None:
        """Compiles, and lets the libraries choose and load their kernels: a capture cannot."""
        for _ in range(WARM_UP_STEPS):
            steps.read_loss(self._train())

    def measure(self, min_seconds: float) -> dict[str, Any]:
        self.warm_up()
        if not self._mode.is_captured:
            return self._time(self._train, min_seconds)
        try:
            with capture.captured(self._train) as replay:
                return self._time(replay, min_seconds)
        except capture.CaptureError as error:
            if not self._mode.is_compiled:
                raise
            note = {"fallback": "reduce-overhead", "capture_error": str(error)}
        return self._time_with_inductors_graphs(min_seconds) | note

    def _time_with_inductors_graphs(self, min_seconds: float) -> dict[str, Any]:
        """Inductor captures the parts that it can, which leaves out the optimizer."""
        self._objective = torch.compile(self._work.objective, dynamic=False, mode="reduce-overhead")

        def train() -> Tensor:
            torch.compiler.cudagraph_mark_step_begin()
            return self._train()

        for _ in range(WARM_UP_STEPS):
            train()
        return self._time(train, min_seconds)

    def _train(self) -> Tensor:
        self._work.optimizer.zero_grad()
        if self._mode.dtype == torch.float32:
            loss = self._objective(self._inputs, self._targets)
        else:  # A cached cast of a weight would be left out of the graph.
            with torch.autocast(self._device.type, self._mode.dtype, cache_enabled=False):
                loss = self._objective(self._inputs, self._targets)
        self._work.learn_from(loss)
        return loss.detach()

    def _take_next_batch(self) -> None:
        inputs, targets = next(self._batches)
        if not self._mode.is_captured:
            self._inputs, self._targets = inputs, targets
        elif self._copies_batches:
            for fixed, new in zip(self._inputs + self._targets, inputs + targets, strict=True):
                fixed.copy_(new)

    def _time(self, train: Callable[[], Tensor], min_seconds: float) -> dict[str, Any]:
        def step() -> None:
            self._take_next_batch()
            steps.read_loss(train())

        return timing.measure(step, min_seconds) | {"last_loss": train().item()}
