"""A scratch machine for tests of ./dev: its own PATH, cache folder and fake programs."""

import contextlib
import io
import os
import shutil
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from dev import machine

REAL_PATH = os.environ["PATH"]


class SandboxTest(unittest.TestCase):
    """PATH holds only what a test puts there, so no real installer can be reached."""

    def setUp(self):
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        self.home = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        self.bin = self.home / "bin"
        self.log = self.write("calls.log", "")
        environment = {"PATH": str(self.bin), "XDG_CACHE_HOME": str(self.home / "cache")}
        stack.enter_context(mock.patch.dict(os.environ, environment, clear=True))
        for folder in ("DEFAULT_CUDA_FOLDER", "WSL_DRIVER_FOLDER"):
            stack.enter_context(mock.patch.object(machine, folder, str(self.home / "absent")))
        self.user_id = stack.enter_context(mock.patch("os.geteuid", return_value=0))
        self.stdout = stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        self.stderr = stack.enter_context(contextlib.redirect_stderr(io.StringIO()))

    def write(self, name, text):
        file = self.home / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def fake(self, name, script="", folder="bin"):
        """Makes a program that logs how it was called, then runs a shell script."""
        log = f'echo "{name} $*" >> "{self.log}"'
        program = self.write(f"{folder}/{name}", f"#!/bin/sh\n{log}\n{script}\n")
        program.chmod(0o755)
        return program

    def allow(self, *names):
        """Puts real programs on PATH."""
        self.bin.mkdir(exist_ok=True)
        for name in names:
            (self.bin / name).symlink_to(shutil.which(name, path=REAL_PATH))

    def calls(self, name):
        """The arguments of each call of a fake program."""
        calls = (line.partition(" ") for line in self.log.read_text().splitlines())
        return [arguments for program, _, arguments in calls if program == name]

    def fake_gpu(self, cuda_version="12.4"):
        banner = f"| NVIDIA-SMI 550.54  Driver Version: 550.54  CUDA Version: {cuda_version} |"
        self.fake("nvidia-smi", f'[ $# = 0 ] && echo "{banner}" || echo "NVIDIA GeForce RTX 3080"')

    def fake_nvcc(self, release="12.4"):
        return self.fake("nvcc", f'echo "Cuda compilation tools, release {release}, V{release}.1"')

    def fake_build_tools(self, gcc="12.2.0", cmake="3.25.1"):
        self.fake("g++", f"echo {gcc}")
        self.fake("cmake", f'[ "$1" != --version ] || echo "cmake version {cmake}"')
        self.fake("ninja")
        self.fake("ccache")
