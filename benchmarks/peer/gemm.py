"""Times torch.mm into a preallocated result, with transposed operands as views, and oneDNN."""

import re
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from peer import timing


@dataclass(frozen=True)
class Product:
    """[m, k] times [k, n]. A "t" in `layout` marks the operand that is stored transposed."""

    name: str
    m: int
    n: int
    k: int
    layout: str


def product(name: str) -> Product:
    """Reads a name of bench_kernels, such as gemm/2708x16x1433/nt."""
    found = re.fullmatch(r"gemm/(\d+)x(\d+)x(\d+)/([nt][nt])", name)
    if not found:
        raise ValueError(name)
    return Product(name, int(found[1]), int(found[2]), int(found[3]), found[4])


def _operand(rows: int, columns: int, layout: str, device: torch.device) -> Tensor:
    if layout == "t":
        return torch.randn(columns, rows, device=device).t()
    return torch.randn(rows, columns, device=device)


def measure(
    shape: Product, device: torch.device, tf32: bool, min_seconds: float
) -> dict[str, float]:
    torch.set_float32_matmul_precision("high" if tf32 else "highest")
    a = _operand(shape.m, shape.k, shape.layout[0], device)
    b = _operand(shape.k, shape.n, shape.layout[1], device)
    c = torch.empty(shape.m, shape.n, device=device)
    on_gpu = device.type == "cuda"

    def multiply() -> None:
        torch.mm(a, b, out=c)
        if on_gpu:
            torch.cuda.synchronize()

    def rate(times: dict[str, float]) -> float:
        return 2e-6 * shape.m * shape.n * shape.k / times["median_ms"]

    times = timing.measure(multiply, min_seconds)
    found = times | {"GFLOP/s": rate(times)}
    if not on_gpu:
        # On AMD's processors MKL, which torch.mm calls, is far from its best. oneDNN gets the
        # faster layout of each operand for free.
        rows, linear = a.contiguous(), torch.ops.mkldnn._linear_pointwise
        weights = b.t().contiguous(), b.contiguous().t()
        calls = (partial(linear, rows, weight, None, "none", [], "") for weight in weights)
        found["onednn_ms"] = min(timing.measure(call, min_seconds)["median_ms"] for call in calls)
        found["onednn_GFLOP/s"] = rate({"median_ms": found["onednn_ms"]})
    return found
