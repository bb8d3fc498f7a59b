"""Configures and builds the tree of one preset, with only the parts that have been asked for.

A command turns on the parts that it needs and leaves on those that an earlier command needed.
So the first `./dev run` wants neither GoogleTest nor nvcc, and compiles for one instruction set.
Going back to it after `./dev test` recompiles nothing.
"""

import enum
import json
import os
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from dev import machine, packages, presets, toolchain
from dev.packages import Package
from dev.presets import Preset
from dev.shell import ROOT, DevError, locked, run, say

RECEIPT = "dev-settings.json"
COMPILERS = ("CMAKE_CXX_COMPILER", "CMAKE_CUDA_COMPILER")


class Part(enum.Enum):
    """An optional part of the build, and the CMake option that turns it on."""

    CUDA = "REPRISE_CUDA"
    TESTS = "REPRISE_BUILD_TESTS"
    BENCHMARKS = "REPRISE_BUILD_BENCHMARKS"
    PORTABLE = "REPRISE_PORTABLE"  # Kernels for other processors than this one.
    WHOLE_LIBRARY = "REPRISE_WHOLE_LIBRARY"  # More than the default example needs.
    ALL_GPUS = "REPRISE_ALL_GPUS"  # Machine code for real GPUs, and not only PTX for the emulator.


def read_cache(folder: Path) -> dict[str, str]:
    """The variables of a configured tree; none if it has not been configured."""
    file = folder / "CMakeCache.txt"
    lines = file.read_text().splitlines() if file.exists() else []
    entries = (line.partition("=") for line in lines if line and not line.startswith(("#", "//")))
    return {key.partition(":")[0]: value for key, _, value in entries}


def choose_parts(preset: Preset, wanted: Collection[Part], cache: dict[str, str]) -> set[Part]:
    """What the preset fixes stays fixed. The rest is on if it is wanted or was on before."""

    def is_chosen(part: Part) -> bool:
        if part.value in preset.variables:
            return presets.is_on(preset.variables[part.value])
        before = cache.get(part.value, "OFF")
        return part in wanted or presets.is_on(before) or before == "AUTO"

    return set(filter(is_chosen, Part))


def for_this_machine() -> set[Part]:
    """The parts that let a program use this machine's GPU, if it has one."""
    return {Part.CUDA, Part.ALL_GPUS} if machine.gpus() else set()


def packages_for(parts: Collection[Part]) -> list[Package]:
    return [
        *packages.BUILD,
        *(packages.TESTS if Part.TESTS in parts else ()),
        *(packages.BENCHMARKS if Part.BENCHMARKS in parts else ()),
    ]


def _plan(preset: Preset, wanted: Collection[Part], cache: dict[str, str]) -> dict[str, str]:
    """Installs what the tree needs, and returns the variables to configure it with."""
    parts = choose_parts(preset, wanted, cache)
    if not parts.isdisjoint({Part.TESTS, Part.BENCHMARKS}):
        parts |= {Part.PORTABLE, Part.WHOLE_LIBRARY}
    nvcc = toolchain.find_nvcc() if Part.CUDA in parts else None
    if Part.CUDA in parts and nvcc is None:
        if Part.CUDA.value in preset.variables:
            raise DevError(f"the preset {preset.name} needs nvcc; see `./dev toolchain --cuda`.")
        say("building without CUDA, for want of nvcc")
        parts.remove(Part.CUDA)
    compiler = toolchain.prepare(packages_for(parts))

    launcher = shutil.which("ccache") or ""
    settings = {part.value: "ON" if part in parts else "OFF" for part in Part}
    settings["CMAKE_CXX_COMPILER_LAUNCHER"] = launcher
    if not preset.chooses_compiler:
        settings["CMAKE_CXX_COMPILER"] = compiler
    if nvcc:
        settings["CMAKE_CUDA_COMPILER"] = nvcc
        settings["CMAKE_CUDA_COMPILER_LAUNCHER"] = launcher
        settings["CMAKE_CUDA_HOST_COMPILER"] = os.environ.get("CUDAHOSTCXX", compiler)
    return settings | preset.variables


def _configure(preset: Preset, wanted: Collection[Part]) -> set[Part]:
    cache = read_cache(preset.folder)
    settings = _plan(preset, wanted, cache)
    parts = {part for part in Part if presets.is_on(settings[part.value])}
    receipt = preset.folder / RECEIPT
    if (
        receipt.exists()
        and json.loads(receipt.read_text()) == settings
        and all(cache.get(part.value) == settings[part.value] for part in Part)
    ):
        return parts
    receipt.unlink(missing_ok=True)
    own = {key: value for key, value in settings.items() if key not in preset.variables}
    # Left to notice a new compiler itself, CMake would start afresh and drop these settings too.
    fresh = any(cache.get(key, own[key]) != own[key] for key in COMPILERS if key in own)
    definitions = [f"-D{key}={value}" for key, value in own.items()]
    run(["cmake", "--preset", preset.name, *(["--fresh"] if fresh else []), *definitions])
    receipt.write_text(json.dumps(settings, indent=2))
    return parts


def configure(preset: Preset, wanted: Collection[Part]) -> set[Part]:
    """Brings a tree's build files up to date, and returns the parts that are on."""
    with locked(preset.folder):
        parts = _configure(preset, wanted)
        run(["ninja", "--quiet", "build.ninja"], cwd=preset.folder)
    return parts


def build(preset: Preset, wanted: Collection[Part], targets: Sequence[str] = ()) -> set[Part]:
    """Installs, configures, and builds the targets or else all. Returns the parts that are on."""
    # With paths relative to the checkout, one clone's objects serve every other clone.
    os.environ.setdefault("CCACHE_BASEDIR", str(ROOT))
    os.environ.setdefault("CCACHE_NOHASHDIR", "true")
    selection = ["--target", *targets] if targets else []
    jobs = str(machine.jobs())
    with locked(preset.folder):
        parts = _configure(preset, wanted)
        run(["cmake", "--build", preset.folder, "--parallel", jobs, *selection])
    return parts
