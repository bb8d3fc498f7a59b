"""./dev bench: builds our benchmarks, installs the PyTorch peer, and prints them side by side."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from compare import comparison, tables
from compare.programs import MeasurementError, Peer, Settings
from compare.results import Results
from dev import build_tree, environments, machine, presets
from dev.build_tree import Part
from dev.shell import DevError, UsageError, cache_folder

PEER_VARIABLE = "REPRISE_PEER_PYTHON"
TARGETS = ("bench_steps", "bench_kernels")


def peer_python(device: str) -> Path:
    """A Python with PyTorch and PyTorch Geometric: the user's choice, or one installed here."""
    if chosen := os.environ.get(PEER_VARIABLE):
        found = shutil.which(chosen)
        if found is None:
            raise DevError(f"{PEER_VARIABLE} names {chosen}, which is not a program.")
        return Path(found).absolute()  # Not resolved: a virtual environment's Python is a link.
    home = cache_folder() / ("peer" if device == "cpu" else "peer-cuda")
    python = home / "bin/python"
    # pip's Python is there before its packages are. The list of them is written last.
    if python.exists() and any((home / n).exists() for n in ("conda-meta", "requirements.txt")):
        return python
    if conda := environments.find_conda():
        pytorch = "pytorch-cpu" if device == "cpu" else "pytorch-gpu"
        specs = ["python=3.13", pytorch, "pytorch_geometric"]
        environments.create_conda_environment(conda, home, specs)
    else:
        environments.pip_environment(home, ["torch", "torch_geometric"])
    return python


def measure(programs: Path, cases: Sequence[str], settings: Settings) -> Results:
    """Compares the benchmark programs in a folder with PyTorch."""
    hardware = machine.cpu_name() if settings.device == "cpu" else machine.gpus()[0]
    try:
        selection = comparison.select(programs, settings.device, cases)
        peer = Peer(peer_python(settings.device), settings)
        return comparison.compare(selection, peer, settings, hardware)
    except comparison.UnknownCaseError as error:
        raise UsageError(str(error)) from None
    except MeasurementError as error:
        raise DevError(f"the benchmarks could not start: {error}") from None


def _build(device: str) -> tuple[Path, str]:
    """Returns the folder of the benchmark programs, and the device that "auto" stands for."""
    use_gpu = device != "cpu" and bool(machine.gpus())
    if device == "cuda" and not use_gpu:
        raise DevError("--device cuda needs an NVIDIA GPU, and nvidia-smi reports none.")
    preset = presets.load(presets.DEFAULT)
    wanted = {Part.BENCHMARKS} | ({Part.CUDA, Part.ALL_GPUS} if use_gpu else set())
    built = build_tree.build(preset, wanted, TARGETS)
    if device == "cuda" and Part.CUDA not in built:
        raise DevError("--device cuda needs the CUDA toolkit; see `./dev toolchain`.")
    return preset.folder / "bin", "cuda" if use_gpu and Part.CUDA in built else "cpu"


def run(cases: Sequence[str], settings: Settings, json_file: Path | None) -> None:
    programs, device = _build(settings.device)
    results = measure(programs, cases, replace(settings, device=device))
    print(tables.render(results))
    if json_file:
        json_file.write_text(json.dumps(results.as_json(), indent=2) + "\n")
    if results.failures:
        raise DevError(f"{len(results.failures)} of the measurements failed.")
