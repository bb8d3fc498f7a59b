"""./dev from the outside, in a copy of the scripts whose build tools are fakes."""

import json
import shutil
import subprocess
import sys

from dev import presets
from dev.shell import ROOT
from sandbox import SandboxTest

# Keeps a cache as CMake does, and chatters on standard output.
FAKE_CMAKE = """
case $1 in
  --version) echo "cmake version 3.25.1" ;;
  --preset)
    echo "-- Configuring"
    folder=build-$2; [ "$2" = release ] && folder=build
    for word; do case $word in -D*) echo "${word#-D}" ;; esac; done > "$folder/CMakeCache.txt" ;;
  --build) echo "[1/1] Linking" ;;
esac
"""


class CommandsTest(SandboxTest):
    def setUp(self):
        super().setUp()
        self.checkout = self.home / "a checkout"
        for folder in ("tools/dev", "benchmarks/compare"):
            shutil.copytree(ROOT / folder, self.checkout / folder)
        for file in ("dev", "CMakePresets.json"):
            shutil.copy(ROOT / file, self.checkout)
        self.write("a checkout/examples/gcn/main.cpp", "")
        self.fake("gcn", 'echo "in $PWD"', folder="a checkout/build/bin")
        self.allow("dirname", "readlink")
        self.fake("python3", f'exec "{sys.executable}" "$@"')
        self.fake_build_tools()
        self.fake_nvcc()
        self.fake("cmake", FAKE_CMAKE)
        self.fake("ctest", 'echo "100% tests passed"')

    def dev(self, *arguments):
        command = [self.checkout / "dev", *arguments]
        return subprocess.run(command, cwd=self.home, capture_output=True, text=True, check=False)

    def configurations(self):
        return [call for call in self.calls("cmake") if call.startswith("--preset")]

    def test_the_example_has_the_users_output_folder_and_flags(self):
        result = self.dev("run", "--epochs", "3")
        self.assertEqual((result.returncode, result.stdout), (0, f"in {self.home}\n"))
        self.assertEqual(self.calls("gcn"), ["--epochs 3"])

    def test_the_examples_exit_status_is_passed_on(self):
        self.fake("gcn", "exit 2", folder="a checkout/build/bin")
        self.assertEqual(self.dev("run", "gcn").returncode, 2)

    def test_run_builds_one_example_and_no_cuda_without_a_gpu(self):
        self.dev("run")
        self.assertIn("-DREPRISE_CUDA=OFF -DREPRISE_BUILD_TESTS=OFF", self.configurations()[0])
        self.assertTrue(self.calls("cmake")[-1].endswith("--target gcn"))

    def test_only_a_first_run_is_for_this_processor_alone(self):
        self.dev("run")
        self.dev("build")
        first, second = self.configurations()
        self.assertIn("-DREPRISE_PORTABLE=OFF -DREPRISE_WHOLE_LIBRARY=OFF", first)
        self.assertIn("-DREPRISE_PORTABLE=ON -DREPRISE_WHOLE_LIBRARY=ON", second)
        self.assertIn("-DREPRISE_ALL_GPUS=ON", second)

    def test_run_builds_cuda_for_a_gpu(self):
        self.fake_gpu()
        self.dev("run")
        self.assertIn("-DREPRISE_CUDA=ON", self.configurations()[0])

    def test_an_emulated_run_builds_cuda_but_no_tests_and_says_what_it_is(self):
        self.fake("gcn", "echo twin", folder="a checkout/build/bin/emulated")
        for words in (["--emulated", "gcn"], ["--emulated"], ["gcn", "--emulated"]):
            with self.subTest(words):
                result = self.dev("run", *words, "--epochs", "3")
                self.assertEqual((result.returncode, result.stdout), (0, "twin\n"))
                self.assertIn("the GPU is emulated", result.stderr)
                self.assertEqual(self.calls("gcn")[-1], "--epochs 3")
                self.assertTrue(self.calls("cmake")[-1].endswith("--target gcn_emulated"))
        self.assertIn("-DREPRISE_CUDA=ON -DREPRISE_BUILD_TESTS=OFF", self.configurations()[0])

    def test_an_emulated_run_without_nvcc_says_how_to_get_it(self):
        self.fake_nvcc("11.8")
        result = self.dev("run", "--emulated")
        self.assertEqual(result.returncode, 1)
        self.assertIn("./dev toolchain --cuda", result.stderr.splitlines()[-1])
        self.assertEqual(self.configurations(), [])

    def test_going_back_and_forth_does_not_reconfigure(self):
        for command in ("run", "test", "run", "test"):
            self.assertEqual(self.dev(command).returncode, 0)
        _, second = self.configurations()
        self.assertIn("-DREPRISE_CUDA=ON -DREPRISE_BUILD_TESTS=ON", second)

    def test_a_new_compiler_starts_the_tree_afresh(self):
        self.dev("build")
        (self.bin / "g++").rename(self.bin / "g++-13")
        self.dev("build")
        self.assertEqual(["--fresh" in call for call in self.configurations()], [False, True])

    def test_what_a_preset_fixes_is_not_overridden(self):
        self.dev("build", "--preset", "cpu-only")
        self.assertNotIn("CUDA", self.configurations()[0])

    def test_ctest_gets_the_flags_and_the_standard_output(self):
        result = self.dev("test", "-L", "emulated")
        self.assertEqual(result.stdout, "100% tests passed\n")
        self.assertRegex(self.calls("ctest")[0], r"^--preset release --parallel \d+ -L emulated$")

    def test_a_part_of_the_suite_need_not_launch_every_kernel(self):
        self.dev("test", "-R", "core")
        self.assertIn("--fixture-exclude-any launch_coverage", self.calls("ctest")[0])

    def test_a_preset_that_runs_one_label_builds_only_its_programs(self):
        tests = [
            {"name": f"{name}.cpu", "properties": [{"name": "LABELS", "value": ["cpu", label]}]}
            for name, label in (("pool", "threads"), ("gemm", "kernels"))
        ]
        self.fake("ctest", f"echo '{json.dumps({'tests': tests})}'")
        self.dev("test", "--preset", "tsan")
        self.assertTrue(self.calls("cmake")[-1].endswith("--target pool_test"))

    def test_a_failure_exits_with_1_and_one_message(self):
        self.fake("ctest", "exit 8")
        result = self.dev("test")
        self.assertEqual(result.returncode, 1)
        self.assertEqual(result.stderr.splitlines()[-1], "dev: the tests failed.")

    def test_wrong_usage_exits_with_2_before_any_build(self):
        for arguments in (
            ["frobnicate"],
            ["run", "nothing"],
            ["build", "--preset", "base"],
            ["build", "--quickly"],
            ["bench", "--threads", "0"],
            ["bench", "--min-time", "nan"],
            ["data", "imagenet"],
            ["lint", "absent.cpp"],
        ):
            with self.subTest(arguments):
                self.assertEqual(self.dev(*arguments).returncode, 2)
        self.assertEqual(self.configurations(), [])

    def test_a_missing_python_is_named(self):
        (self.bin / "python3").unlink()
        result = self.dev("run")
        self.assertEqual(result.returncode, 1)
        self.assertIn("Python 3.10 or newer is missing", result.stderr)


class PresetsTest(SandboxTest):
    def test_a_preset_overrides_what_it_inherits(self):
        preset = presets.load("cuda-architectures")
        self.assertEqual(preset.folder, ROOT / "build-cuda-architectures")
        self.assertEqual(preset.variables["REPRISE_CUDA"], "ON")
        self.assertEqual(preset.variables["REPRISE_BUILD_BENCHMARKS"], "OFF")
