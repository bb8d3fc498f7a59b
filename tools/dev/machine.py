"""What this machine has: cores, memory, a GPU, a CUDA toolkit."""

import math
import os
import platform
import re
import shutil
from pathlib import Path

from dev.shell import UsageError, output_of

# The heaviest translation units (Eigen, Highway's targets, CUB) peak at about this much.
BYTES_PER_JOB = 1536 * 2**20
CGROUP = Path("/sys/fs/cgroup")
DEFAULT_CUDA_FOLDER = "/usr/local/cuda"
WSL_DRIVER_FOLDER = "/usr/lib/wsl/lib"

Version = tuple[int, ...]


def _numbers_in(path: Path) -> list[int]:
    """The numbers in a kernel file: none if it is absent, or says "max" for no limit."""
    try:
        return [int(word) for word in path.read_text().split()]
    except (OSError, ValueError):
        return []


def cores(cgroup: Path = CGROUP) -> int:
    """The cores that this process may use, under its affinity and its container's quota."""
    count = len(os.sched_getaffinity(0))
    match _numbers_in(cgroup / "cpu.max"):
        case [quota, period]:
            return min(count, math.ceil(quota / period))
    return count


def cpu_name() -> str:
    found = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else f"an {platform.machine()} CPU"  # Arm kernels give no name.


def free_memory(meminfo: Path = Path("/proc/meminfo"), cgroup: Path = CGROUP) -> int:
    """The bytes that can be had without swapping, within the container's limit."""
    fields = dict(line.split()[:2] for line in meminfo.read_text().splitlines())
    return min([int(fields["MemAvailable:"]) * 1024, *_numbers_in(cgroup / "memory.max")])


def jobs() -> int:
    """How many compilers or tests to run at once."""
    if chosen := os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL"):
        if not chosen.isdecimal() or int(chosen) == 0:
            raise UsageError(f"CMAKE_BUILD_PARALLEL_LEVEL must be 1 or more, not {chosen!r}.")
        return int(chosen)
    return max(1, min(cores(), free_memory() // BYTES_PER_JOB))


def version_in(text: str) -> Version:
    """The first dotted number in a program's answer to --version; empty if there is none."""
    found = re.search(r"\b\d+(\.\d+)+", text)
    return tuple(map(int, found[0].split("."))) if found else ()


def dotted(version: Version) -> str:
    return ".".join(map(str, version)) or "of an unknown version"


def _ask_driver(*arguments: str) -> str:
    program = shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path=WSL_DRIVER_FOLDER)
    return output_of([program, *arguments]) if program else ""


def gpus() -> list[str]:
    """The names of the GPUs that the NVIDIA driver reports."""
    return _ask_driver("--query-gpu=name", "--format=csv,noheader").splitlines()


def driver_cuda_version() -> Version:
    """The newest CUDA that the driver runs; empty without a driver."""
    return version_in(_ask_driver().partition("CUDA Version:")[2])


def find_cuda_program(name: str) -> str | None:
    """Looks for a program of the toolkit where cmake/cuda.cmake looks for nvcc."""
    named = [f"{home}/bin" for key in ("CUDA_PATH", "CUDA_HOME") if (home := os.environ.get(key))]
    folders = [*named, *os.get_exec_path(), f"{DEFAULT_CUDA_FOLDER}/bin"]
    return shutil.which(name, path=os.pathsep.join(folders))
