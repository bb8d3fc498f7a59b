"""A folder outside the checkout, in which Reprise is built and used as by a stranger.

The library is compiled with the commands of the preset `ci`, from a folder directly inside its
sources, so that ccache has nearly every object already.
"""

import functools
import json
import os
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from dev import build_tree, machine, presets
from dev.build_tree import Part
from dev.shell import ROOT


@functools.cache
def ci_settings() -> list[str]:
    """The compilers and flags of the preset `ci`, as arguments for CMake."""
    preset = presets.load("ci")
    build_tree.configure(preset, set(Part))
    settings = json.loads((preset.folder / build_tree.RECEIPT).read_text())
    del settings[Part.TESTS.value], settings[Part.BENCHMARKS.value]
    return ["--no-warn-unused-cli", *(f"-D{key}={value}" for key, value in settings.items())]


class Workspace(unittest.TestCase):
    """The tests of a class share one folder."""

    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        ci_settings()  # It may also put a toolchain on PATH.
        cls.folder = Path(tempfile.mkdtemp(prefix="reprise-package-")).resolve()
        cls.addClassCleanup(shutil.rmtree, cls.folder)

    @classmethod
    def attempt(cls, *command: str | Path, cwd: Path | None = None) -> tuple[bool, str]:
        """Whether a command succeeds, and all that it prints."""
        cache = {"CCACHE_BASEDIR": str(cls.folder), "CCACHE_NOHASHDIR": "true"}
        result = subprocess.run(
            command,
            cwd=cwd or cls.folder,
            env=os.environ | cache,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        return result.returncode == 0, result.stdout

    @classmethod
    def call(cls, *command: str | Path, cwd: Path | None = None) -> str:
        succeeded, output = cls.attempt(*command, cwd=cwd)
        if not succeeded:
            raise AssertionError(f"{shlex.join(map(str, command))} failed:\n{output}")
        return output

    @classmethod
    def copy_sources(cls) -> Path:
        """The working tree, with what is not yet committed, as a repository of one commit."""
        copy = cls.folder / "sources"
        listing = cls.call("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
        for name in listing.split("\0"):
            if (ROOT / name).is_file():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(ROOT / name, copy / name)
        author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        cls.call("git", "init", "--initial-branch=main", cwd=copy)
        cls.call("git", "add", "--all", cwd=copy)
        cls.call("git", *author, "commit", "--no-gpg-sign", "--message=Copy", cwd=copy)
        return copy

    @classmethod
    def copy_project(cls, path: str) -> Path:
        """A project of the checkout, away from the rest of it."""
        copy = cls.folder / Path(path).name
        shutil.copytree(ROOT / path, copy, dirs_exist_ok=True)
        return copy

    @classmethod
    def configure(cls, project: Path, tree: Path, *options: str) -> Path:
        cls.call("cmake", "-GNinja", "-S", project, "-B", tree, *ci_settings(), *options)
        return tree

    @classmethod
    def build(cls, tree: Path, target: str = "all") -> None:
        cls.call("cmake", "--build", tree, "--parallel", str(machine.jobs()), "--target", target)

    @classmethod
    def build_reprise(cls, preset: str, target: str, *options: str) -> Path:
        sources = cls.copy_sources()
        cls.call("cmake", "--preset", preset, *ci_settings(), *options, cwd=sources)
        tree = sources / f"build-{preset}"
        cls.build(tree, target)
        return tree

    @classmethod
    def build_and_run(cls, path: str, prefix: Path, *options: str) -> str:
        """Builds a project against an installed Reprise, and runs it with no arguments."""
        project = cls.copy_project(path)
        tree = project / "build"
        shutil.rmtree(tree, ignore_errors=True)
        cls.configure(project, tree, f"-DCMAKE_PREFIX_PATH={prefix}", *options)
        found = Path(build_tree.read_cache(tree)["reprise_DIR"])
        if not found.is_relative_to(prefix):
            raise AssertionError(f"{path} found another Reprise, in {found}")
        cls.build(tree)
        return cls.call(tree / project.name)

    @classmethod
    def write_project(cls, name: str, commands: str) -> Path:
        project = cls.folder / name
        project.mkdir(exist_ok=True)
        head = f"cmake_minimum_required(VERSION 3.25)\nproject({name} LANGUAGES CXX)\n"
        (project / "CMakeLists.txt").write_text(head + commands + "\n")
        return project
