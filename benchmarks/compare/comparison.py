"""Pairs each of our benchmarks with its peer and measures them, one process at a time."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from compare.programs import Counters, MeasurementError, Ours, Peer, Settings
from compare.results import Contenders, Kernel, Results, Step, median_of

OUR_MODES = ("eager", "compiled")
KERNEL_TIME_SHARE = 0.2  # Kernels are many, and a call is far shorter than a step.

T = TypeVar("T")


class UnknownCaseError(Exception):
    """A requested case that no benchmark has."""


def covers(request: str, case: str) -> bool:
    """Whether a request names a case or its leading part."""
    return f"{case}/".startswith(f"{request.rstrip('/')}/")


def _ending_in(names: Iterable[str], ending: str) -> list[str]:
    return [name.removesuffix(ending) for name in names if name.endswith(ending)]


@dataclass(frozen=True)
class Selection:
    """The cases to measure, and the programs that have them."""

    bench_steps: Ours
    bench_kernels: Ours
    steps: list[str]
    products: list[str]
    kernels: list[str]


def select(programs: Path, device: str, requests: Sequence[str]) -> Selection:
    """Finds the cases that the requests name or begin, as gcn does gcn/h16. None means all."""
    bench_steps = Ours(programs / "bench_steps")
    bench_kernels = Ours(programs / "bench_kernels")
    steps = _ending_in(bench_steps.names, f"/{device}/compiled")
    kernels = _ending_in(bench_kernels.names, f"/{device}")
    if not steps + kernels:
        raise MeasurementError(f"the benchmarks have no case that runs on {device} here.")
    for request in requests:
        if not any(covers(request, case) for case in steps + kernels):
            families = dict.fromkeys(case.partition("/")[0] for case in kernels)
            known = ", ".join([*steps, *families])
            raise UnknownCaseError(f"there is no case {request!r}. There are: {known}.")

    def requested(cases: Iterable[str]) -> list[str]:
        return [c for c in cases if not requests or any(covers(each, c) for each in requests)]

    return Selection(
        bench_steps,
        bench_kernels,
        steps=requested(steps),
        products=requested(case for case in kernels if covers("gemm", case)),
        kernels=requested(case for case in kernels if not covers("gemm", case)),
    )


class _Comparison:
    def __init__(self, selection: Selection, peer: Peer, results: Results) -> None:
        self._selection = selection
        self._peer = peer
        self._results = results
        self._settings = results.settings
        self._kernel_settings = replace(
            self._settings, min_seconds=self._settings.min_seconds * KERNEL_TIME_SHARE
        )
        self._peer_steps: dict[str, Contenders] = {}

    def _attempt(self, label: str, measure: Callable[[], T]) -> T | None:
        """One failure must not cost the user the rest of a long run."""
        print(f"measuring {label}", file=sys.stderr, flush=True)
        try:
            return measure()
        except MeasurementError as error:
            self._results.failures.append(f"{label}: {error}")
            return None

    def _our_step(self, case: str) -> Contenders:
        found = {}
        for mode in OUR_MODES:
            name = f"{case}/{self._settings.device}/{mode}"
            measure = partial(self._selection.bench_steps.measure, name, self._settings)
            if counters := self._attempt(name, measure):
                found[mode] = counters
        return found

    def _peer_step(self, case: str) -> Contenders:
        """A variant, such as gcn/h16/scatter, shares the peer of the case that it extends."""
        base = next((each for each in self._peer.cases if covers(each, case)), None)
        if base is None:
            return {}
        if base not in self._peer_steps:
            found = self._peer_steps[base] = {}
            for mode in self._peer.modes:
                measure = partial(self._peer.step, base, mode, self._settings)
                if counters := self._attempt(f"{base} in PyTorch ({mode})", measure):
                    found[mode] = counters
        return self._peer_steps[base]

    def _our_kernel(self, case: str, backend: str) -> Counters | None:
        name, program = f"{case}/{backend}", self._selection.bench_kernels
        return self._attempt(name, partial(program.measure, name, self._kernel_settings))

    def _kernel(self, case: str, backend: str, pytorch: Counters | None = None) -> Kernel:
        has_eigen = backend == "cpu" and f"{case}/eigen" in self._selection.bench_kernels.names
        return Kernel(
            f"{case}/tf32" if backend == "cuda_tf32" else case,
            reprise=self._our_kernel(case, backend),
            pytorch=pytorch,
            eigen=self._our_kernel(case, "eigen") if has_eigen else None,
        )

    def _products(self, backend: str) -> list[Kernel]:
        names = self._selection.bench_kernels.names
        cases = [case for case in self._selection.products if f"{case}/{backend}" in names]
        if not cases:
            return []
        tf32 = backend == "cuda_tf32"
        measure = partial(self._peer.products, cases, tf32, self._kernel_settings)
        pytorch = self._attempt(f"gemm in PyTorch ({backend})", measure) or {}
        return [self._kernel(case, backend, pytorch.get(case)) for case in cases]

    def run(self) -> None:
        device, results = self._settings.device, self._results
        for case in self._selection.steps:
            results.steps.append(Step(case, self._our_step(case), self._peer_step(case)))
        for backend in (device, f"{device}_tf32"):
            results.products += self._products(backend)
        for case in self._selection.kernels:
            results.kernels.append(self._kernel(case, device))


def compare(selection: Selection, peer: Peer, settings: Settings, hardware: str) -> Results:
    """A shared machine's speed drifts, so the contenders take turns for several rounds."""
    rounds = [Results(settings, hardware, peer.version) for _ in range(settings.rounds)]
    for results in rounds:
        _Comparison(selection, peer, results).run()
    return median_of(rounds)
