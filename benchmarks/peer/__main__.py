"""Measures PyTorch and prints JSON. Run as `python -m peer` from benchmarks/."""

import argparse
import json
import os
import sys

import torch

from peer import gemm, gpu_steps, steps, timing

MODES = {"cpu": list(steps.MODES), "cuda": list(gpu_steps.MODES)}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m peer", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--min-time", type=float, default=3.0, help="seconds of timed calls")
    parser.add_argument(
        "--wait",
        action="store_true",
        help='for a step on a GPU: once compiled, print "ready" and read a line before timing',
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("describe", help="PyTorch's version, and the cases and modes")
    step = commands.add_parser("step", help="one training step; a process each, for peak memory")
    step.add_argument("case", choices=steps.CASES)
    step.add_argument("modes", nargs="+", metavar="MODE", help="one on a CPU; a line each on a GPU")
    products = commands.add_parser("gemm", help="matrix products")
    products.add_argument("products", nargs="+", type=gemm.product, metavar="gemm/MxNxK/LAYOUT")
    products.add_argument("--tf32", action="store_true")

    options = parser.parse_args()
    if options.threads < 1 or not 0 <= options.min_time < float("inf"):
        parser.error("--threads must be at least 1, and --min-time finite and not negative")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("this PyTorch sees no CUDA device")
    if options.command == "step":
        known = MODES[options.device]
        if unknown := [mode for mode in options.modes if mode not in known]:
            parser.error(f"{options.device} has no mode {unknown[0]}: choose {', '.join(known)}")
        if options.device == "cpu" and (len(options.modes) > 1 or options.wait):
            parser.error("several modes, and --wait, need --device cuda")
    return options


def step_on_gpu(options: argparse.Namespace) -> None:
    device = torch.device("cuda")
    left = gpu_steps.measure(options.case, options.modes, device, options.min_time, options.wait)
    if left:  # Only a new process gets a working GPU again. The turn is still ours.
        flags = ["--device=cuda", f"--min-time={options.min_time}"]
        os.execv(
            sys.executable, [sys.executable, "-m", "peer", *flags, "step", options.case, *left]
        )


def main(options: argparse.Namespace) -> None:
    if options.command == "describe":
        cases, modes = list(steps.CASES), MODES[options.device]
        print(json.dumps({"version": torch.__version__, "cases": cases, "modes": modes}))
        return
    if options.command == "gemm" or options.modes[0] in steps.TUNED_MODES:
        timing.keep_freed_pages()

    torch.set_flush_denormal(True)  # First, so that the worker threads inherit it.
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    device = torch.device(options.device)
    if options.command == "gemm":
        times = {
            product.name: gemm.measure(product, device, options.tf32, options.min_time)
            for product in options.products
        }
        print(json.dumps(times))
    elif options.device == "cuda":
        step_on_gpu(options)
    else:
        print(json.dumps(steps.measure(options.case, options.modes[0], device, options.min_time)))


if __name__ == "__main__":
    main(parse_arguments())
