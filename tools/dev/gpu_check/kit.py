"""Gathers what the chosen stages need from a built tree into a kit, and packs that in one file."""

import lzma
import os
import re
import shutil
import tarfile
from collections.abc import Iterable
from pathlib import Path

from dev import ctest
from dev.gpu_check import options, plan, sanitizer, workloads
from dev.gpu_check.options import STAGES, TIMING_STAGES, Options
from dev.gpu_check.plan import Plan, Test
from dev.shell import ROOT, DevError, output_of, run, say

NAME = "reprise-gpu-check"
LAUNCHER = "gpu-check"
MAX_PACK_BYTES = 60_000_000
SUPPORT = ("benchmarks/compare", "benchmarks/peer", "tools/dev", "tests/fixtures")
# What the examples' tests read. No other test on a GPU takes real data.
TEST_DATA = ("ag_news", "argoverse/val/data", "camels_us", "cora/planetoid", "crat_pred", "mutag")
# The C library and NVIDIA's libraries belong to the machine that runs the kit.
NOT_BUNDLED = re.compile(r"lib(c|dl|m|mvec|pthread|rt)\.so|lib(cu|nv|nccl)|ld-linux")
# Every program holds the same kernels: a window that spans a program stores them only once.
COMPRESSION = [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 2**26}]


def _stages(chosen: Options) -> list[str]:
    return [stage for stage in STAGES if stage in (chosen.only or STAGES)]


def _tests(tree: Path, chosen: Options, *, emulated: bool) -> list[Test]:
    """Of the tests that CTest would run on a GPU, or their twins, those that the stages run."""
    registered = ctest.registered_tests(tree)
    names = [test.name for test in registered if "gpu" in test.labels]
    if emulated:
        names = [f"{name.removesuffix('.gpu')}.emulated" for name in names]
    tests = [Test(t.name, t.command, t.environment) for t in registered if t.name in names]
    if not tests:
        raise DevError(f"{tree} has no tests for {'the emulator' if emulated else 'a GPU'}.")
    stages = _stages(chosen)
    sanitized = {entry.test for entry in sanitizer.SHORT_LIST if "sanitizer" in stages}

    def is_needed(test: Test) -> bool:
        if test.is_probe:
            return "probes" in stages
        is_run = "tests" in stages or (test.stem in sanitized and not emulated)
        return is_run and bool(options.case_patterns(chosen.tests, test.name, names))

    return [*filter(is_needed, tests)]


def _workloads(chosen: Options, *, emulated: bool) -> list[workloads.Workload]:
    stages = _stages(chosen)
    is_run = "train" in stages or ("sanitizer" in stages and not emulated)
    return workloads.selected(chosen.cases) if is_run else []


def _programs(chosen: Options, *, emulated: bool) -> dict[str, str]:
    """The programs other than tests: each one's target, and its place in bin/."""
    stages = {*_stages(chosen)}
    examples = [workload.example for workload in _workloads(chosen, emulated=emulated)]
    names = [
        *examples,
        *([plan.DOCTOR] if stages & {"probes", *TIMING_STAGES} else []),
        *(["bench_steps"] if stages & {"steps", "pytorch"} else []),
        *(["bench_kernels"] if "kernels" in stages else []),
        *([sanitizer.TRIAL[0]] if "sanitizer" in stages and not emulated else []),
    ]
    twins = {f"{name}_emulated": f"emulated/{name}" for name in examples if emulated}
    return {name: name for name in names} | twins


def targets(tree: Path, chosen: Options, *, emulated: bool) -> list[str]:
    """What must be built before `assemble`."""
    suffix = "_test_emulated" if emulated else "_test"
    tests = {t.name.partition(".")[0] + suffix for t in _tests(tree, chosen, emulated=emulated)}
    return [*sorted(tests), *_programs(chosen, emulated=emulated)]


def _copy_libraries(program: Path, folder: Path) -> None:
    for name, path in re.findall(r"(\S+) => (/.+) \(0x", output_of(["ldd", program])):
        if not NOT_BUNDLED.search(name) and not (folder / name).exists():
            shutil.copy(path, folder / name)


def _copy_files(files: Iterable[Path], kit: Path) -> None:
    """Copies files of the checkout, stripping programs and adding the libraries that they load."""
    (kit / "lib").mkdir()
    for file in files:
        copy = kit / file.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with file.open("rb") as stream:
            is_program = stream.read(4) == b"\x7fELF"
        if is_program:
            run(["strip", "-o", copy, file])
            _copy_libraries(file, kit / "lib")
        else:
            shutil.copy(file, copy)


def _copy_data(names: Iterable[str], folder: Path) -> None:
    source = os.environ.get("REPRISE_DATA_DIR")
    for name in sorted(names):
        if source is None or not (found := Path(source) / name).exists():
            say(f"REPRISE_DATA_DIR holds no {name}: what needs it will be skipped")
            continue
        for file in found.rglob("*") if found.is_dir() else [found]:
            if file.is_file():  # Without their modes, which may forbid deleting the kit.
                copy = folder / file.relative_to(source)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)


def _relocated(test: Test) -> Test:
    def move(word: str) -> str:
        return word.replace(str(ROOT), plan.KIT)

    environment = {key: move(value) for key, value in test.environment.items()}
    environment.pop("REPRISE_EMULATED_COVERAGE", None)  # Only CTest adds that up.
    return Test(test.name, list(map(move, test.command)), environment)


def assemble(tree: Path, kit: Path, chosen: Options, *, emulated: bool) -> None:
    """Makes the folder `kit`, in which each file has the place that it has in the checkout."""
    tests = _tests(tree, chosen, emulated=emulated)
    for test in tests:
        if not test.command:
            raise DevError(f"the program of {test.name} has not been built.")
        if not Path(test.command[0]).is_relative_to(ROOT):
            raise DevError(f"{test.name} runs {test.command[0]}, which a GPU machine may lack.")
    for folder in SUPPORT:
        shutil.copytree(ROOT / folder, kit / folder, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(Path(__file__).with_name(LAUNCHER), kit)

    named = {Path(word) for test in tests for word in (*test.command, *test.environment.values())}
    files = {path for path in named if path.is_relative_to(ROOT) and path.is_file()}
    programs = {tree / "bin" / name for name in _programs(chosen, emulated=emulated).values()}
    _copy_files(files | programs, kit)
    data = {*TEST_DATA} if any(test.name.startswith("examples.") for test in tests) else set()
    data |= {workload.folder for workload in _workloads(chosen, emulated=emulated)}
    _copy_data(data, kit / plan.DATA_FOLDER)

    revision = output_of(["git", "-C", ROOT, "describe", "--always", "--dirty"]).strip()
    contents = Plan(
        revision=revision or "unknown",
        emulated=emulated,
        programs=f"{plan.KIT}/{tree.relative_to(ROOT)}/bin",
        tests=[*map(_relocated, tests)],
        stages=_stages(chosen),
        test_patterns=list(chosen.tests),
        cases=list(chosen.cases),
    )
    plan.save(contents, kit)


def pack(kit: Path, archive: Path) -> None:
    with (
        lzma.open(archive, "wb", filters=COMPRESSION) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as tar,
    ):
        tar.add(kit, NAME)
    if (size := archive.stat().st_size) > MAX_PACK_BYTES:
        raise DevError(
            f"{archive} has {size / 1e6:.0f} MB, over {MAX_PACK_BYTES / 1e6:.0f} MB. "
            "Pack less with --only or --tests."
        )
