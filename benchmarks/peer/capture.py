"""Captures a call in a CUDA Graph, and leaves the process usable if that fails."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import torch
from torch import Tensor

# Kept, because the garbage collector might otherwise destroy one during a later capture.
_broken_graphs: list[torch.cuda.CUDAGraph] = []


class CaptureError(RuntimeError):
    pass


def leave_default_stream() -> None:
    """The default stream cannot be captured, and autograd remembers a parameter's first stream."""
    torch.cuda.set_stream(torch.cuda.Stream())


def gpu_is_usable() -> bool:
    """False after an error that lasts as long as the process, such as an illegal address."""
    try:
        torch.rand(1, device="cuda").item()
    except RuntimeError:
        return False
    return True


def _abandon(graph: torch.cuda.CUDAGraph, pool: object) -> None:
    """A broken capture leaves the allocator and the random generator in their capturing states."""
    _broken_graphs.append(graph)
    with suppress(RuntimeError):
        graph.capture_end()
    with suppress(RuntimeError):
        torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), pool)
    with suppress(RuntimeError):  # Only the end of a good capture resets the generator.
        trivial = torch.cuda.CUDAGraph()
        _broken_graphs.append(trivial)
        trivial.capture_begin(capture_error_mode="thread_local")
        try:
            torch.zeros(1, device="cuda")
        finally:
            trivial.capture_end()


@contextmanager
def captured(call: Callable[[], Tensor]) -> Iterator[Callable[[], Tensor]]:
    """Yields a function that replays `call`, which must be warm, and returns its result."""
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    graph, pool = torch.cuda.CUDAGraph(), torch.cuda.graph_pool_handle()
    try:
        graph.capture_begin(pool=pool, capture_error_mode="thread_local")
        result = call()
        graph.capture_end()
    except Exception as error:
        _abandon(graph, pool)
        raise CaptureError(f"{type(error).__name__}: {error}") from error

    def replay() -> Tensor:
        graph.replay()
        return result

    try:
        yield replay
    finally:
        graph.reset()
