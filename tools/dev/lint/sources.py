"""Which files are linted, and as what."""

import enum
import re
from collections.abc import Sequence
from pathlib import Path

from dev import packages
from dev.shell import ROOT, DevError, UsageError, capture

HEADER_SUFFIXES = (".h", ".cuh")
CUDA_SUFFIXES = (".cu", ".cuh")


class Language(enum.Enum):
    CPP = enum.auto()
    PYTHON = enum.auto()
    SHELL = enum.auto()


def is_test(file: Path) -> bool:
    return file.is_relative_to(ROOT / "tests")


def _language_of(file: Path) -> Language | None:
    if file.suffix in (".cpp", *HEADER_SUFFIXES, *CUDA_SUFFIXES):
        return Language.CPP
    if file.suffix == ".py":
        return Language.PYTHON
    with file.open("rb") as stream:
        has_shell_shebang = re.match(rb"#!.*\b(ba)?sh\b", stream.readline(80))
    return Language.SHELL if has_shell_shebang or file.suffix == ".sh" else None


def _project_files() -> list[Path]:
    """Every file that is committed or could be."""
    packages.require([packages.Package("git", "git", "git", essential=True)])
    listing = capture(
        ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=ROOT
    )
    if listing.returncode != 0:
        raise DevError(f"git cannot list the files to lint: {listing.stderr.strip()}")
    files = {ROOT / name for name in listing.stdout.split("\0")}
    return sorted(filter(Path.is_file, files))


def find(paths: Sequence[Path]) -> dict[Language, list[Path]]:
    """The project's files at or under `paths`, or all of them, by language."""
    for path in paths:
        if not path.exists() or not path.resolve().is_relative_to(ROOT):
            raise UsageError(f"{path} is not a file or folder of this checkout.")
    scopes = [path.resolve() for path in paths] or [ROOT]
    found: dict[Language, list[Path]] = {language: [] for language in Language}
    for file in _project_files():
        if any(map(file.is_relative_to, scopes)) and (language := _language_of(file)):
            found[language].append(file)
    return found
