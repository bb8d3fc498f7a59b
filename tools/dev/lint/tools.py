"""The linters, at fixed versions, so that a clean tree is clean on every machine."""

import shutil
from pathlib import Path

from dev import environments, packages
from dev.shell import cache_folder

VERSIONS = {
    "clang-format": "22.1.8",
    "clang-tidy": "22.1.8",
    "mypy": "2.5.0",
    "ruff": "0.17.8",
}


def _home(name: str) -> Path:
    return cache_folder() / "lint" / f"{name}-{VERSIONS[name]}"


def python_tool(name: str) -> Path:
    return environments.pip_environment(_home(name), [f"{name}=={VERSIONS[name]}"]) / name


def clang_tool(name: str) -> Path:
    """The system's build of the pinned major version, or else the pinned wheel."""
    program = f"{name}-{VERSIONS[name].partition('.')[0]}"
    if not shutil.which(program) and not _home(name).exists():
        packages.install_if_offered(program)
    found = shutil.which(program)
    return Path(found) if found else python_tool(name)
