"""The everyday commands: run, test, build and data."""

import os
import shlex
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from dev import build_tree, ctest, data, datasets, machine, presets, toolchain
from dev.build_tree import Part
from dev.shell import ROOT, DevError, UsageError, say, succeeds

DEFAULT_EXAMPLE = "gcn"
EMULATED_FLAG = "--emulated"
# The flags with which ctest picks some tests by name or number.
PICKING_FLAGS = ("-R", "-E", "-I", "--tests-regex", "--exclude-regex", "--rerun-failed")


def _examples() -> list[str]:
    return sorted(main.parent.name for main in ROOT.glob("examples/*/main.cpp"))


def _build_native(name: str) -> Path:
    preset = presets.load(presets.DEFAULT)
    # Without a GPU, compiling CUDA would be a wasted wait.
    parts = build_tree.for_this_machine()
    if name != DEFAULT_EXAMPLE or Part.CUDA in parts:
        parts.add(Part.WHOLE_LIBRARY)
    if os.environ.get("REPRISE_ISA"):
        parts.add(Part.PORTABLE)
    build_tree.build(preset, parts, [name])
    return preset.folder / "bin" / name


def _build_emulated(name: str) -> Path:
    if toolchain.find_nvcc() is None:
        raise DevError(
            f"{EMULATED_FLAG} needs nvcc to compile the kernels, though no GPU. Install the CUDA "
            "toolkit, or run `./dev toolchain --cuda`."
        )
    preset = presets.load(presets.DEFAULT)
    build_tree.build(preset, {Part.CUDA, Part.WHOLE_LIBRARY}, [f"{name}_emulated"])
    say(
        "the GPU is emulated, and every access is checked. It is slow, so keep the run small; its "
        "times say nothing about a real GPU"
    )
    return preset.folder / "bin" / "emulated" / name


def run_example(arguments: Sequence[str]) -> NoReturn:
    """Builds one example and becomes it, so its streams, folder and exit status are the user's."""
    emulated = EMULATED_FLAG in arguments
    arguments = [word for word in arguments if word != EMULATED_FLAG]
    named = bool(arguments) and not arguments[0].startswith("-")
    name, *flags = arguments if named else [DEFAULT_EXAMPLE, *arguments]
    if name not in _examples():
        raise UsageError(f"there is no example {name!r}. There are: {', '.join(_examples())}.")
    program = _build_emulated(name) if emulated else _build_native(name)
    # Python ignores these signals, and the example would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [str(program), *flags])


def test(preset_name: str, targets: Sequence[str], ctest_flags: Sequence[str]) -> None:
    preset = presets.load(preset_name)
    parts = {Part.CUDA, Part.TESTS} | build_tree.for_this_machine()
    if preset.test_label and not targets:  # Build only what will run.
        build_tree.configure(preset, parts)
        tests = ctest.registered_tests(preset.folder)
        targets = sorted({test.target for test in tests if preset.test_label in test.labels})
    build_tree.build(preset, parts, targets)
    # One more than the cores, since the tests of stalled ranks mostly sleep.
    command = ["ctest", "--preset", preset.name, "--parallel", str(machine.jobs() + 1)]
    if any(flag.startswith(PICKING_FLAGS) for flag in ctest_flags):
        # That every CUDA kernel was launched can be true only of the whole suite.
        command += ["--fixture-exclude-any", "launch_coverage"]
    if not succeeds([*command, *ctest_flags], to_stdout=True):
        raise DevError("the tests failed.")


def build(preset_name: str, targets: Sequence[str]) -> None:
    build_tree.build(presets.load(preset_name), set(Part), targets)


def fetch_data(name: str, mirror: str | None) -> None:
    dataset = datasets.DATASETS[name]
    folder = data.fetch(dataset, ROOT / "datasets", mirror)
    flags = dataset.flags.format(shlex.quote(os.path.relpath(folder)))
    print(f"Ready: ./dev run {dataset.example} {flags}")
