"""Turns the build's compile commands, GCC's and nvcc's alike, into flags that Clang reads."""

import json
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from dev.lint import units
from dev.lint.sources import CUDA_SUFFIXES, HEADER_SUFFIXES


def _preprocessor_flags(command: str) -> Iterator[str]:
    """The flags that decide what the code means. The rest only concern the real compiler."""
    words = iter(shlex.split(command))
    for word in words:
        if word in ("-isystem", "-include"):
            yield from (word, next(words))
        elif word.startswith("-isystem="):  # nvcc's spelling.
            yield from word.split("=", 1)
        elif word.startswith(("-I", "-D", "-U")):
            yield word


class CompileFlags:
    """The flags of each file of a configured tree."""

    def __init__(self, database: Path, root: Path, cuda_folder: Path | None) -> None:
        self._cuda_folder = cuda_folder
        self._flags: dict[Path, list[str]] = {}
        for entry in json.loads(database.read_text()):
            # A source of several targets is linted once, as the first of them compiles it.
            self._flags.setdefault(Path(entry["file"]), list(_preprocessor_flags(entry["command"])))
        self.unities = units.unity_files(self._flags, root)
        for unity in self.unities:
            for source in unity.sources:
                self._flags.setdefault(source, self._flags[unity.file])

    def _nearest(self, file: Path) -> Path:
        """The compiled source that stands in for a header, or for a file that is not built."""

        def closeness(source: Path) -> tuple[bool, int, bool, int]:
            shared = len(Path(os.path.commonpath([source, file])).parts)
            same_language = (source.suffix in CUDA_SUFFIXES) == (file.suffix in CUDA_SUFFIXES)
            return source == file, shared, same_language, -len(source.parts)

        return max(sorted(self._flags), key=closeness)

    def of(self, file: Path) -> list[str]:
        if file.suffix in CUDA_SUFFIXES:
            language = ["-xcuda", "--cuda-host-only", f"--cuda-path={self._cuda_folder}"]
            # CUDA 13 keeps its C++ headers here, where nvcc looks by itself and Clang does not.
            language.append(f"-isystem{self._cuda_folder}/include/cccl")
        else:
            language = ["-xc++-header" if file.suffix in HEADER_SUFFIXES else "-xc++"]
        # Without NDEBUG, so that assertions are linted too and the analyzer learns from them.
        return [*language, "-std=c++20", *self._flags[self._nearest(file)], "-UNDEBUG"]
