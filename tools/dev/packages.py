"""The system packages that each kind of work needs, and their installation on Debian and Ubuntu."""

import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dev.shell import DevError, output_of, run, say, succeeds


@dataclass(frozen=True)
class Package:
    """A dependency, under its names in Debian and in conda-forge."""

    debian: str
    conda: str | None  # None: it has no such package, so CMake fetches the library.
    program: str | None = None  # Having this on PATH is as good as the package. None: a library.
    essential: bool = False  # Otherwise the build does without it, or CMake fetches it.


COMPILER = Package("g++", "gxx=13", "g++", essential=True)
BUILD = (
    Package("cmake", "cmake", "cmake", essential=True),
    Package("ninja-build", "ninja", "ninja", essential=True),
    Package("ccache", "ccache", "ccache"),
    Package("libhwy-dev", "libhwy"),
    Package("libeigen3-dev", "eigen=3.4"),
    Package("libfmt-dev", "fmt"),
    Package("nlohmann-json3-dev", "nlohmann_json"),
    Package("libutf8proc-dev", "libutf8proc"),
    Package("libpcre2-dev", "pcre2"),
    Package("zlib1g-dev", "zlib"),
    Package("libjpeg-dev", "libjpeg-turbo"),
    Package("libpng-dev", "libpng"),
    Package("libcli11-dev", "cli11"),
    Package("libyaml-cpp-dev", "yaml-cpp"),
)
TESTS = (
    Package("libgtest-dev", "gtest"),
    Package("libgmock-dev", "gmock"),
    Package("libnetcdf-dev", "libnetcdf"),
    Package("libdlpack-dev", "dlpack"),
    Package("libopenmpi-dev", "openmpi"),
    Package("openmpi-bin", None),
    Package("librapidcheck-dev", "rapidcheck"),
)
BENCHMARKS = (Package("libbenchmark-dev", "benchmark"),)


def has_apt() -> bool:
    return all(shutil.which(program) for program in ("apt-get", "dpkg-query"))


def can_install() -> bool:
    return has_apt() and (os.geteuid() == 0 or shutil.which("sudo") is not None)


def is_installed(name: str) -> bool:
    """Whether dpkg has the package for this machine. One for cross-compiling does not count."""
    native = output_of(["dpkg", "--print-architecture"]).strip()
    columns = "--showformat=${db:Status-Status}:${Architecture}\n"
    states = output_of(["dpkg-query", "--show", columns, name]).split()
    return f"installed:{native}" in states or "installed:all" in states


def _apt_get(*arguments: str) -> list[str]:
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    return [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-q", *arguments]


def _update_lists() -> None:
    # One broken third-party source fails the update, and usually matters to nothing here.
    if not succeeds(_apt_get("update")):
        say("apt-get update failed; trying the package lists as they are")


def _install(names: Sequence[str]) -> None:
    run(_apt_get("install", "-y", "--no-install-recommends", *names))


def install(names: Sequence[str]) -> None:
    say(f"installing with apt-get: {' '.join(names)}")
    _update_lists()
    _install(names)


def install_if_offered(name: str) -> bool:
    """Installs a package that only some releases have, and tells whether this one does."""
    if not can_install():
        return False
    say(f"installing with apt-get, if this release has it: {name}")
    _update_lists()
    offered = bool(output_of(["apt-cache", "show", name]))
    if offered:
        _install([name])
    return offered


def _is_missing(package: Package) -> bool:
    if package.program:
        return shutil.which(package.program) is None
    # Without dpkg only CMake can tell, and it names each library that it does not find.
    return has_apt() and not is_installed(package.debian)


def require(packages: Iterable[Package], *, otherwise: str = "") -> None:
    """Installs what is missing, or names it where that cannot be done, adding `otherwise`."""
    missing = [package for package in packages if _is_missing(package)]
    if not missing:
        return
    if can_install():
        install([package.debian for package in missing])
        return
    if has_apt():
        names = " ".join(package.debian for package in missing)
        report = f"packages are missing, and there is no sudo. As root: apt-get install {names}"
    else:
        names = ", ".join(package.program or package.debian for package in missing)
        report = f"missing, and to be had from your system's package manager: {names}"
    if any(package.essential for package in missing):
        raise DevError(f"{report}\n{otherwise}".strip())
    say(f"{report} (going on without)")
