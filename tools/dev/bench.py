"""./dev bench: builds our benchmarks, installs the PyTorch peer, and prints them side by side."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from compare import comparison, tables, wide
from compare.programs import MeasurementError, Peer, Settings
from compare.results import Results
from dev import build_tree, environments, machine, presets
from dev.build_tree import Part
from dev.shell import DevError, UsageError, cache_folder

PEER_VARIABLE = "REPRISE_PEER_PYTHON"
TARGETS = ("bench_steps", "bench_kernels")
# They have these names on conda-forge too.
PEER_LIBRARIES = ("torchvision", "onnx", "onnxruntime", "safetensors", "tokenizers", "pandas")


def peer_python(device: str) -> Path:
    """A Python with PyTorch and PyTorch Geometric: the user's choice, or one installed here."""
    if chosen := os.environ.get(PEER_VARIABLE):
        found = shutil.which(chosen)
        if found is None:
            raise DevError(f"{PEER_VARIABLE} names {chosen}, which is not a program.")
        return Path(found).absolute()  # Not resolved: a virtual environment's Python is a link.
    home = cache_folder() / ("peer" if device == "cpu" else "peer-cuda")
    conda = environments.find_conda()
    if conda and not (home / "pyvenv.cfg").exists():
        pytorch = "pytorch-cpu" if device == "cpu" else "pytorch-gpu"
        specs = ["python=3.13", pytorch, "pytorch_geometric", *PEER_LIBRARIES]
        if not all(any(home.glob(f"conda-meta/{name}-*.json")) for name in PEER_LIBRARIES):
            environments.create_conda_environment(conda, home, specs)
    else:
        environments.pip_environment(home, ["torch", "torch_geometric", *PEER_LIBRARIES])
    return home / "bin/python"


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


def measure_wide(
    programs: Path, cases: Sequence[str], settings: Settings, seed: int
) -> wide.WideResults:
    """Compares every op, and many models, with their peers on the CPU."""
    results = wide.WideResults(settings, machine.cpu_name(), seed)
    try:
        wide.measure(peer_python("cpu"), programs / "bench_wide", cases, results)
    except MeasurementError as error:
        raise DevError(f"the benchmarks could not start: {error}") from None
    if not results.rows and not results.failures:
        raise UsageError(
            f"there is no case {' or '.join(cases)}. Try wide/ops/Conv2d or wide/training."
        )
    return results


def _build(device: str, targets: Sequence[str]) -> tuple[Path, str]:
    """Returns the folder of the benchmark programs, and the device that "auto" stands for."""
    use_gpu = device != "cpu" and bool(machine.gpus())
    if device == "cuda" and not use_gpu:
        raise DevError("--device cuda needs an NVIDIA GPU, and nvidia-smi reports none.")
    preset = presets.load(presets.DEFAULT)
    wanted = {Part.BENCHMARKS} | ({Part.CUDA, Part.ALL_GPUS} if use_gpu else set())
    built = build_tree.build(preset, wanted, targets)
    if device == "cuda" and Part.CUDA not in built:
        raise DevError("--device cuda needs the CUDA toolkit; see `./dev toolchain`.")
    return preset.folder / "bin", "cuda" if use_gpu and Part.CUDA in built else "cpu"


def _report(text: str, figures: object, failures: Sequence[str], json_file: Path | None) -> None:
    print(text)
    if json_file:
        json_file.write_text(json.dumps(figures, indent=2) + "\n")
    if failures:
        raise DevError(f"{len(failures)} of the measurements failed.")


def run(cases: Sequence[str], settings: Settings, seed: int, json_file: Path | None) -> None:
    is_wide = [comparison.covers("wide", case) for case in cases]
    if not any(is_wide):
        programs, device = _build(settings.device, TARGETS)
        results = measure(programs, cases, replace(settings, device=device))
        _report(tables.render(results), results.as_json(), results.failures, json_file)
        return
    if not all(is_wide) or settings.device == "cuda" or settings.rounds > 1:
        raise UsageError("wide runs by itself, on the CPU, and takes its turns without --rounds.")
    programs, device = _build("cpu", ["bench_wide"])
    found = measure_wide(programs, cases, replace(settings, device=device), seed)
    _report(wide.render(found), asdict(found), found.failures, json_file)
