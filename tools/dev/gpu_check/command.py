"""The part of ./dev gpu-check that needs the checkout: build, make the kit, pack it or run it."""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from dev import bench, build_tree, machine, presets
from dev.build_tree import Part
from dev.gpu_check import kit
from dev.gpu_check.options import DEFAULT_SECONDS, STAGES, Options
from dev.shell import DevError, run, say

EMULATED_SECONDS = 7200.0  # In place of the default, which is for a rented GPU.


def _assemble(preset_name: str, folder: Path, chosen: Options, *, emulated: bool) -> None:
    preset = presets.load(preset_name)
    if missing := set(Part) - build_tree.configure(preset, set(Part)):
        names = " and ".join(sorted(part.value for part in missing))
        raise DevError(f"gpu-check needs {names}, which this build lacks.")
    if targets := kit.targets(preset.folder, chosen, emulated=emulated):
        build_tree.build(preset, set(Part), targets)
    kit.assemble(preset.folder, folder, chosen, emulated=emulated)


def pack(preset_name: str, archive: Path, chosen: Options, *, emulated: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _assemble(preset_name, Path(scratch) / kit.NAME, chosen, emulated=emulated)
        kit.pack(Path(scratch) / kit.NAME, archive)
    say(f"packed {archive.stat().st_size / 1e6:.1f} MB. To run it:")
    say(f"  tar -xf {archive.name} && {kit.NAME}/{kit.LAUNCHER}")


def check(preset_name: str, chosen: Options, *, emulated: bool) -> None:
    """Makes a kit and runs it. A rehearsal takes the long way, through the packed file."""
    if not emulated and not machine.gpus():
        raise DevError(
            "there is no NVIDIA GPU here. --pack FILE takes the check to another machine, and "
            "--emulated rehearses it on this one."
        )
    if emulated and chosen.time_limit == DEFAULT_SECONDS:
        chosen = replace(chosen, time_limit=EMULATED_SECONDS)
    with tempfile.TemporaryDirectory() as scratch:
        folder, archive = Path(scratch) / kit.NAME, Path(scratch) / "kit.tar.xz"
        if emulated:
            pack(preset_name, archive, chosen, emulated=True)
            run([sys.executable, "-m", "tarfile", "--extract", archive, scratch])
        else:
            _assemble(preset_name, folder, chosen, emulated=False)
        python = Path(sys.executable)
        # On a GPU, PyTorch's packages may hold the only cuDNN.
        if not emulated or {"kernels", "pytorch"} & {*(chosen.only or STAGES)}:
            python = bench.peer_python("cpu" if emulated else "cuda")
        environment = os.environ | {bench.PEER_VARIABLE: str(python)}
        launch = [str(folder / kit.LAUNCHER), *chosen.as_flags()]
        status = subprocess.run(launch, env=environment, check=False).returncode
    if status != 0:
        sys.exit(1)  # The kit has said why.
