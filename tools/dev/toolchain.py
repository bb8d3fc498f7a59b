"""Finds a compiler, CMake and nvcc that are new enough, or offers them from conda-forge."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from dev import environments, machine, packages
from dev.machine import Version, dotted, version_in
from dev.packages import Package
from dev.shell import DevError, cache_folder, output_of, say

OLDEST_GCC = (12,)
OLDEST_CLANG = (16,)
OLDEST_CMAKE = (3, 25)
OLDEST_CUDA = (12,)
NEWEST_CUDA = (13,)
GCC_NAMES = ("g++", "g++-14", "g++-13", "g++-12")
CUDA_PACKAGES = (
    "cuda-nvcc",
    "cuda-sanitizer-api",
    "libcublas-dev",
    "libcusparse-dev",
    "libcudnn-dev",
)

OFFER = "`./dev toolchain` installs all that the build needs from conda-forge, without root."


def prefix() -> Path:
    return cache_folder() / "toolchain"


def install(*, cuda: bool) -> None:
    """Creates the conda-forge toolchain, which every later command then uses."""
    conda = environments.find_conda()
    if conda is None:
        raise DevError(
            "the toolchain comes from conda-forge, and none of micromamba, mamba and conda is on "
            "PATH. micromamba is a single file that needs no root: install it and run this again."
        )
    needed = (*packages.BUILD, *packages.TESTS, *packages.BENCHMARKS)
    specs = [package.conda for package in (packages.COMPILER, *needed) if package.conda]
    specs.append("python>=3.10")
    if cuda:
        specs += [_cuda_version_spec(), *CUDA_PACKAGES]
    environments.create_conda_environment(conda, prefix(), specs)
    say("./dev now builds with this toolchain; `./dev toolchain --remove` goes back")


def _cuda_version_spec() -> str:
    """A toolkit that is no newer than the driver, which could not compile its PTX otherwise."""
    driver = machine.driver_cuda_version()
    if not driver or driver[:1] > NEWEST_CUDA:
        return f"cuda-version={dotted(NEWEST_CUDA)}"
    if driver < OLDEST_CUDA:
        raise DevError(
            f"the driver runs CUDA {dotted(driver)} at most, and Reprise needs "
            f"{dotted(OLDEST_CUDA)}. Update the driver, or pass --no-cuda."
        )
    return f"cuda-version>={driver[0]},<={dotted(driver)}"


def remove() -> None:
    if not prefix().exists():
        raise DevError(f"there is no toolchain in {prefix()}.")
    shutil.rmtree(prefix())
    say(f"removed {prefix()}")


def activate() -> bool:
    """Puts the conda-forge toolchain, if there is one, ahead of the system's for this process."""
    home = prefix()
    if not (home / "bin/g++").exists():
        return False
    if os.get_exec_path()[0] != str(home / "bin"):
        say(f"using the conda-forge toolchain in {home}")
        os.environ["PATH"] = os.pathsep.join([str(home / "bin"), *os.get_exec_path()])
        os.environ["CMAKE_PREFIX_PATH"] = str(home)
        if (home / "bin/nvcc").exists():
            os.environ["CUDA_PATH"] = str(home)
    return True


def _require_version(program: str, found: Version, oldest: Version) -> None:
    if found < oldest:
        raise DevError(
            f"{program} is {dotted(found)}, and Reprise needs {dotted(oldest)} or newer.\n{OFFER}"
        )


def _check_cmake() -> None:
    if shutil.which("cmake"):
        _require_version("cmake", version_in(output_of(["cmake", "--version"])), OLDEST_CMAKE)


def _find_compiler() -> str | None:
    """The compiler that CXX names, or else the first GCC that is new enough."""
    if chosen := os.environ.get("CXX"):
        path = shutil.which(chosen)
        if path is None:
            raise DevError(f"CXX names {chosen}, which is not a program on PATH.")
        banner = output_of([path, "--version"])
        oldest = OLDEST_CLANG if "clang" in banner else OLDEST_GCC
        _require_version(chosen, version_in(banner), oldest)
        return path
    found = {
        path: version_in(output_of([path, "-dumpfullversion"]))
        for path in filter(None, map(shutil.which, GCC_NAMES))
    }
    if not found:
        return None
    _require_version("g++", max(found.values()), OLDEST_GCC)
    return next(path for path, version in found.items() if version >= OLDEST_GCC)


def prepare(needed: Sequence[Package]) -> str:
    """Gets the machine ready to build, and returns the C++ compiler."""
    from_conda = activate()
    # Before installing anything, which would not cure an old tool, and again after.
    _check_cmake()
    compiler = _find_compiler()
    if not from_conda:
        packages.require(needed if compiler else [packages.COMPILER, *needed], otherwise=OFFER)
        _check_cmake()
    compiler = compiler or _find_compiler()
    if compiler is None:
        raise DevError(f"there is no g++ on PATH.\n{OFFER}")
    return compiler


def find_nvcc() -> str | None:
    """A CUDA compiler that is new enough. Says so if a GPU or an old toolkit is left unused."""
    activate()
    nvcc = machine.find_cuda_program("nvcc")
    if nvcc is None:
        if gpus := machine.gpus():
            say(f"this machine has a GPU ({gpus[0]}) but no CUDA toolkit to use it.\n{OFFER}")
        return None
    found = version_in(output_of([nvcc, "--version"]).partition("release")[2])
    if found < OLDEST_CUDA:
        say(
            f"{nvcc} is {dotted(found)}, and the GPU needs {dotted(OLDEST_CUDA)} or newer.\n{OFFER}"
        )
        return None
    return nvcc
