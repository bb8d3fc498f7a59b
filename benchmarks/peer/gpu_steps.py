"""Times one case on a GPU, in several modes, and prints a line of JSON for each.

Compiling takes minutes and timing takes seconds. So many processes may prepare at once, and then
take turns to have the GPU alone. cuDNN chooses its algorithms on the turn. Inductor chooses block
sizes earlier, but by the least of many timings, which other processes hardly disturb.
"""

import json
import os
import sys
import time
import traceback
from collections.abc import Sequence
from typing import Any

import torch

from peer import capture, forms, steps
from peer.gpu_trainer import Mode, Trainer

MODES = {
    "eager": Mode(),
    "graph": Mode(is_captured=True),
    "graph_bf16": Mode(is_captured=True, dtype=torch.bfloat16),
    "compile": Mode(is_captured=True, is_compiled=True),
    "compile_bf16": Mode(is_captured=True, is_compiled=True, dtype=torch.bfloat16),
}
HOST_THREADS = 2  # For building and for compiling. A step on the GPU uses none of them.
MAX_ERROR_LENGTH = 600

Entrants = dict[str, Trainer | str]  # By the form's name: its trainer, or why it has none.


def _report(error: Exception) -> str:
    """Prints the whole story to stderr, and returns one line of it."""
    traceback.print_exception(error)
    return " ".join(f"{type(error).__name__}: {error}".split())[:MAX_ERROR_LENGTH]


def _let_cudnn_tune(allowed: bool) -> None:
    torch.backends.cudnn.benchmark = allowed
    # This is in the key of cuDNN's plan cache, so the untuned plans are not reused afterwards.
    torch.backends.cudnn.deterministic = not allowed


def _forms_of(case: str, mode: Mode) -> dict[str, forms.Form]:
    if mode.is_compiled:
        return forms.to_compile(case, mode.dtype)
    return forms.to_capture(case, mode.dtype) if mode.is_captured else forms.PLAIN


def _prepare(case: str, form: forms.Form, mode: Mode, device: torch.device) -> Trainer | str:
    try:
        torch.manual_seed(0)
        trainer = Trainer(form(steps.CASES[case](device)), mode)
        trainer.warm_up()
        torch.cuda.empty_cache()  # Other processes are preparing too.
    except Exception as error:
        return _report(error)
    return trainer


def _fastest(entrants: Entrants, min_seconds: float) -> dict[str, Any]:
    """The forms share the time. Those that failed are in "form_errors"."""
    results: dict[str, dict[str, Any]] = {}
    errors: dict[str, str] = {}
    for name, entrant in entrants.items():
        if isinstance(entrant, str):
            errors[name] = entrant
            continue
        try:
            results[name] = entrant.measure(min_seconds / len(entrants))
        except Exception as error:
            errors[name] = _report(error)
    if not results:
        return {"error": "; ".join(f"{name}: {error}" for name, error in errors.items())}
    times = {name: result["median_ms"] for name, result in results.items()}
    best = min(times, key=times.__getitem__)
    summary = results[best] | {"form": best, "forms_ms": times}
    return summary | {"form_errors": errors} if errors else summary


def measure(
    case: str, modes: Sequence[str], device: torch.device, min_seconds: float, wait: bool
) -> list[str]:
    """Returns the modes that need a new process, because another mode broke this one's GPU."""
    # Inductor reads this when it is first imported.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(HOST_THREADS))
    torch.set_num_threads(min(torch.get_num_threads(), HOST_THREADS))
    torch.set_float32_matmul_precision("high")  # TF32, which cuDNN uses already.
    capture.leave_default_stream()

    _let_cudnn_tune(False)
    left = list(dict.fromkeys(modes))
    prepared: dict[str, Entrants] = {}
    prepare_seconds: dict[str, float] = {}
    for mode in left:
        start = time.perf_counter()
        prepared[mode] = {
            name: _prepare(case, form, MODES[mode], device)
            for name, form in _forms_of(case, MODES[mode]).items()
        }
        prepare_seconds[mode] = time.perf_counter() - start
        if not capture.gpu_is_usable():
            prepared = {mode: prepared[mode]}
            break
    if wait:
        print("ready", flush=True)
        sys.stdin.readline()

    _let_cudnn_tune(True)
    for mode in list(prepared):
        result = _fastest(prepared.pop(mode), min_seconds)
        print(json.dumps({"mode": mode, **result, "prepare_s": prepare_seconds[mode]}), flush=True)
        left.remove(mode)
        if not capture.gpu_is_usable():
            break
    return left
