"""How clang-tidy is told about a file, and when its verdict is remembered."""

import json
import os
from pathlib import Path

from dev.lint import units
from dev.lint.clang_tidy import Linter
from dev.lint.compile_flags import CompileFlags
from dev.lint.result_cache import ResultCache
from sandbox import SandboxTest

COMMANDS = {
    "kernels/src/cpu/gemm.cpp": "g++ -DCPU -Ikernels/src -isystem /eigen -O3 -Wall -c gemm.cpp",
    "kernels/src/cuda/gemm.cu": "nvcc -DGPU -isystem=/cuda/include --fmad=false -x cu -c gemm.cu",
    "nn/src/linear.cpp": r"g++ -DNAME=\"nn\" -c linear.cpp",
}


class LintTest(SandboxTest):
    def flags(self, clone):
        entries = [
            {"file": str(self.home / clone / file), "command": f"{command} -I{self.home / clone}"}
            for file, command in COMMANDS.items()
        ]
        return CompileFlags(
            self.write("commands.json", json.dumps(entries)), self.home / clone, Path("/cuda")
        )


class CompileFlagsTest(LintTest):
    def flags_of(self, file):
        return " ".join(self.flags("one").of(self.home / "one" / file))

    def test_only_the_flags_that_clang_shares_are_kept(self):
        self.assertEqual(
            self.flags_of("kernels/src/cpu/gemm.cpp"),
            f"-xc++ -std=c++20 -DCPU -Ikernels/src -isystem /eigen -I{self.home}/one -UNDEBUG",
        )

    def test_cuda_is_parsed_for_the_host_only(self):
        flags = self.flags_of("kernels/src/cuda/gemm.cu")
        self.assertIn("-xcuda --cuda-host-only --cuda-path=/cuda", flags)
        self.assertIn("-DGPU -isystem /cuda/include", flags)

    def test_a_header_borrows_the_flags_of_its_own_layer(self):
        self.assertIn('-DNAME="nn"', self.flags_of("nn/include/reprise/nn/linear.h"))
        self.assertIn("-DGPU", self.flags_of("kernels/include/launch.cuh"))


class UnitsTest(LintTest):
    def test_a_unity_file_stands_in_only_for_all_of_its_sources(self):
        text = '#include "a.cpp"  // NOLINT\n#include "b.cpp"  // NOLINT\n'
        unity = self.write("build/UnifiedSource-a.cpp", text)
        a, b, c = (self.home / name for name in ("a.cpp", "b.cpp", "c.cpp"))
        unities = units.unity_files([unity, c], self.home)
        self.assertEqual([unit.file for unit in units.cover([a, b, c], unities)], [unity, c])
        self.assertEqual([unit.file for unit in units.cover([a, c], unities)], [a, c])


class ResultCacheTest(LintTest):
    def setUp(self):
        super().setUp()
        # Lists the header beside the source, as -H would, and objects if that header is "bad".
        self.tidy = self.fake(
            "clang-tidy",
            '[ "$1" = --version ] && echo "LLVM version 22.1.8" && exit\n'
            'header=${2%.cpp}.h; echo ". $header" >&2; read -r text < "$header"\n'
            '[ "$text" != bad ] || { echo "$header:1:1: error: bad"; exit 1; }',
        )

    def lint(self, clone="one", source="code", header="good", saved=0):
        file = self.write(f"{clone}/nn/src/linear.cpp", source)
        for written in (file, self.write(f"{clone}/nn/src/linear.h", header)):
            os.utime(written, (saved, saved))
        cache = ResultCache(self.home / "results", self.home / clone)
        return Linter(self.tidy, self.flags(clone), cache).lint(units.Unit.alone(file))

    def test_a_fresh_clone_is_warm(self):
        self.assertFalse(self.lint("one").cached)
        self.assertTrue(self.lint("two").cached)

    def test_a_change_to_the_source_or_a_header_is_linted(self):
        self.lint()
        self.assertFalse(self.lint(source="other code").cached)
        self.assertFalse(self.lint(header="also good").cached)
        self.assertTrue(self.lint().cached)

    def test_a_header_is_looked_for_in_the_clone_being_linted(self):
        self.lint("one")
        self.assertFalse(self.lint("two", header="bad").clean)

    def test_a_finding_is_shown_every_time(self):
        self.assertFalse(self.lint(header="bad").clean)
        self.assertFalse(self.lint(header="bad").clean)
        self.assertEqual(self.stdout.getvalue().count("error: bad"), 2)

    def test_a_file_saved_during_the_run_is_not_remembered(self):
        self.lint(saved=2**33)
        self.assertFalse(self.lint().cached)

    def test_the_settings_are_part_of_the_key(self):
        def key(checks):
            settings = self.write(".clang-tidy", checks)
            return ResultCache(self.home / "results", self.home).key([], [settings])

        self.assertNotEqual(key("bugprone-*"), key("modernize-*"))
