"""Runs clang-tidy on whatever has changed since it was last clean."""

import os
import re
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from dev import build_tree, machine, presets
from dev.build_tree import Part
from dev.lint import sources, tools, units
from dev.lint.compile_flags import CompileFlags
from dev.lint.result_cache import ResultCache
from dev.lint.units import Unit
from dev.shell import ROOT, cache_folder, capture, output_of, say

INCLUDED = re.compile(r"^\.+ (.+)\n", re.MULTILINE)  # A line of Clang's -H listing.


@dataclass(frozen=True)
class Result:
    clean: bool
    cached: bool
    headers: set[Path]


class Linter:
    def __init__(self, program: Path, flags: CompileFlags, cache: ResultCache) -> None:
        self._program = program
        self._version = machine.dotted(machine.version_in(output_of([program, "--version"])))
        self._flags = flags
        self._cache = cache
        self._started = time.time()

    def lint(self, unit: Unit) -> Result:
        file, first = unit.file, unit.sources[0]
        # On GoogleTest's macros the analyzer takes four fifths of the time.
        options = ["--checks=-clang-analyzer-*"] if sources.is_test(first) else []
        settings = [up / ".clang-tidy" for up in first.parents if up.is_relative_to(ROOT)]
        if file != first:  # A unity file lies in the build tree, away from its folder's settings.
            options += [f"--config-file={each}" for each in settings if each.exists()][:1]
        arguments = ["--quiet", *options, str(file), "--", *self._flags.of(file), "-H"]
        key = self._cache.key([self._version, *arguments], [file, *settings])
        if (headers := self._cache.find(key)) is not None:
            return Result(clean=True, cached=True, headers=headers)

        run = capture([self._program, *arguments])
        headers = {Path(os.path.realpath(name)) for name in INCLUDED.findall(run.stderr)}
        if run.returncode != 0:
            print(run.stdout or INCLUDED.sub("", run.stderr), end="", flush=True)
        elif all(read.stat().st_mtime < self._started for read in (file, *headers)):
            # A file saved meanwhile may not be the one that clang-tidy saw.
            self._cache.add(key, headers)
        return Result(clean=run.returncode == 0, cached=False, headers=headers)

    def lint_all(self, work: Sequence[Unit]) -> list[Result]:
        with ThreadPoolExecutor(machine.jobs()) as pool:
            return list(pool.map(self.lint, work))


def _needs_cuda(file: Path) -> bool:
    folders = file.relative_to(ROOT).parent.parts
    return file.suffix in sources.CUDA_SUFFIXES or not {"cuda", "emulator"}.isdisjoint(folders)


def _toolkit_of(nvcc: str) -> Path:
    """Asks nvcc itself where its toolkit is: the nvcc on PATH may be a wrapper."""
    settings = capture([nvcc, "--dryrun", "-E", "-x", "cu", os.devnull]).stderr
    top = re.search(r"^#\$ TOP=(.+)$", settings, re.MULTILINE)
    return Path(top[1]).resolve() if top else Path(nvcc).resolve().parents[1]


def check(files: Sequence[Path], *, united: bool) -> bool:
    """Lints the sources with the headers they include, then each header that none included.

    United, they are read as the build compiles them, which is some times faster. Only alone does a
    source show a missing #include, or an unused `using`.
    """
    preset = presets.load("lint")
    cuda_folder = None
    if Part.CUDA in build_tree.configure(preset, set(Part)):
        cuda_folder = _toolkit_of(build_tree.read_cache(preset.folder)["CMAKE_CUDA_COMPILER"])
    elif skipped := set(filter(_needs_cuda, files)):
        say(f"clang-tidy: skipping {len(skipped)} files that need the CUDA toolkit's headers")
        files = [file for file in files if file not in skipped]

    flags = CompileFlags(preset.folder / "compile_commands.json", ROOT, cuda_folder)
    cache = ResultCache(cache_folder() / "lint/clang-tidy-results", ROOT)
    linter = Linter(tools.clang_tool("clang-tidy"), flags, cache)
    headers = {file for file in files if file.suffix in sources.HEADER_SUFFIXES}
    results = linter.lint_all(units.cover(set(files) - headers, flags.unities if united else []))
    unread = headers.difference(*(each.headers for each in results))
    results += linter.lint_all(units.cover(unread, []))
    cached = sum(result.cached for result in results)
    say(f"clang-tidy: {len(results) - cached} linted, {cached} unchanged since they were clean")
    return all(result.clean for result in results)
