"""./dev gpu-check, from a built tree to the report, with a fake GPU and fake programs."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from unittest import mock

from dev.gpu_check import archive, context, kit, session
from dev.gpu_check.options import Options
from dev.shell import ROOT, DevError, UsageError
from fake_benchmarks import fake_benchmarks
from fake_programs import EXAMPLE, GTEST
from sandbox import SandboxTest

BIN = "checkout/build/bin"


class GpuCheckTest(SandboxTest):
    def setUp(self):
        super().setUp()
        self.checkout = self.home / "checkout"
        self.kit = self.home / "kit"
        self.output = self.home / "out"
        self.write("checkout/tests/fixtures/weights", "")
        self.write("data/cora/planetoid/ind.cora.x", "")
        os.environ["REPRISE_DATA_DIR"] = str(self.home / "data")
        for folder in ("benchmarks/compare", "benchmarks/peer", "tools/dev"):
            shutil.copytree(ROOT / folder, self.checkout / folder)
        self.peer = fake_benchmarks(self, BIN)
        self.fake("reprise-doctor", 'echo "bandwidth 760.0 GB/s"', BIN)
        for example in ("gcn", "text", "sparse_cnn", "trajectory", "runoff"):
            for folder in (BIN, f"{BIN}/emulated"):
                self.fake(example, f'log="{self.log}"{EXAMPLE}', folder)
        self.fake_gpu()
        self.fake("compute-sanitizer", 'shift 6; exec "$@"')
        self.allow("sleep", "dirname", "mkdir")

    def assemble(self, cases="Ops.Adds", *, script=GTEST, emulated=False, **selection):
        def test(name, label, names):
            body = f'log="{self.log}" cases="{names}"\n{script}'
            return {
                "name": f"{name}.{label}",
                "command": [str(self.fake(f"{name}_{label}", body, BIN)), "--gtest_brief=1"],
                "properties": [
                    {"name": "LABELS", "value": [label]},
                    {"name": "ENVIRONMENT", "value": [f"REPRISE_TEST_DEVICE={label}"]},
                ],
            }

        programs = {"op_table": cases, "nn": "Linear.Learns", "probes": "Probe.Asks Probe.Passes"}
        labels = ("cpu", "gpu", "emulated")
        tests = [test(name, label, names) for name, names in programs.items() for label in labels]
        self.fake("ctest", f"echo '{json.dumps({'tests': tests})}'")
        with mock.patch.object(kit, "ROOT", self.checkout):
            kit.assemble(self.checkout / "build", self.kit, Options(**selection), emulated=emulated)
        shutil.rmtree(self.checkout)

    def check(self, *stages, ends="passed", **selection):
        """Runs the kit, and returns its report with the tables' padding removed."""
        with mock.patch.object(sys, "executable", str(self.peer)):
            chosen = Options(self.output, stages, jobs=1, **selection)
            if ends == "passed":
                session.run(self.kit, chosen)
            else:
                self.assertRaisesRegex(DevError, f": {ends}", session.run, self.kit, chosen)
        lines = (self.output / "gpu-report.md").read_text().splitlines()
        return "\n".join(" ".join(line.split()) for line in lines)

    def archived(self, name, file=None):
        with tarfile.open(file or self.output / archive.FILE) as tar:
            return tar.extractfile(f"{archive.TOP}/{name}").read().decode()

    def test_every_stage_ends_up_in_one_report_and_one_archive(self):
        self.assemble()
        report = self.check()
        self.assertTrue(report.startswith("# GPU check: passed\n"))
        for line in (
            "- GPU: NVIDIA GeForce RTX 3080",
            "bandwidth 760.0 GB/s",
            "- Probe.Asks: keeps_nan = no",
            "| racecheck op_table.gpu | 1 | 0 | 0 | 0 |",
            "| gcn on cuda fp32 | fp32 | 2 1 | 1 | test_accuracy 0.8 | passed |",
            "| gemm/8x8x8/nt | 800 (75 %) | 1000 | 1000 | 2000 | 2000 |",
            "- skipped (gemm_tf32 withdraws): gemm/8x8x8/nt/gemm_tf32",
            "| gcn/h16 | 0.500 | 2.00 | 40.0 | 4.00 | 3.00 | 1.00 | 6.00x | 80.0x | 2.00x |",
            "| gemm | gemm_tf32 4 | cublaslt 4 |",
        ):
            self.assertIn(line, report)
        self.assertEqual(self.calls("op_table_cpu") + self.calls("op_table_emulated"), [])
        self.assertEqual({f.name for f in self.output.iterdir()}, {"gpu-report.md", archive.FILE})
        self.assertIn("[ RUN      ] Ops.Adds", self.archived("tests/op_table.gpu.1.log"))

    def test_a_rehearsal_holds_no_timing_and_makes_each_library_fail(self):
        self.assemble(emulated=True)
        report = self.check(cases=["gcn", "gemm"])
        self.assertTrue(report.startswith("# GPU check, emulated: passed\n"))
        self.assertNotRegex(report + self.stdout.getvalue(), r"RTX|\d\.\d+x|\bms\b|GB/s|Seconds")
        self.assertEqual(self.calls("fault"), ["cublasLt:error", "cusparse:error", "cudnn:error"])
        self.assertEqual(self.calls("op_table_gpu") + self.calls("compute-sanitizer"), [])

    def test_each_probe_has_its_own_process_and_is_no_part_of_the_tests(self):
        self.assemble()
        self.check("tests")
        self.assertEqual(self.calls("probes_gpu"), [])
        self.check("probes")
        self.assertEqual(sum("flagfile" in call for call in self.calls("probes_gpu")), 2)

    def test_an_illegal_address_is_named_first_and_hides_no_later_case(self):
        self.assemble("Ops.Adds Planted.IllegalAddress Ops.Later Ops.Wrong Ops.Last")
        report = self.check("tests", ends="FAILED")
        titles = [line for line in report.splitlines() if line.startswith("### ")]
        failed = [title.removeprefix("### tests: op_table.gpu ") for title in titles]
        self.assertEqual(failed, ["Planted.IllegalAddress", "Ops.Wrong"])
        self.assertIn("```\nwrong on gpu\n```", report)
        self.assertIn("| op_table.gpu | 3 | 0 | 2 | 0 |", report)
        self.assertRegex(self.stdout.getvalue(), r"(?s)Planted.IllegalAddress.*Ops.Wrong")

    def test_a_flood_of_failures_restarts_only_for_sticky_ones_and_fits_the_summary(self):
        self.assemble(" ".join(f"Ops.Wrong{n}" for n in range(300)) + " Ops.Illegal Ops.Last")
        report = self.check("tests", ends="FAILED")
        self.assertIn("| op_table.gpu | 1 | 0 | 301 | 0 |", report)
        self.assertEqual(sum("flagfile" in call for call in self.calls("op_table_gpu")), 5)
        self.assertLess(len(self.stdout.getvalue()), 10_000)

    def test_a_crash_and_a_hang_name_their_case_and_hide_no_other(self):
        self.assemble("Ops.Crashes Ops.Hangs Ops.Last")
        with mock.patch.object(context, "PATIENCE", 2):
            report = self.check("tests", ends="FAILED")
        self.assertIn("op_table.gpu Ops.Crashes (killed: Segmentation fault)", report)
        self.assertIn("op_table.gpu Ops.Hangs (timed out)", report)
        self.assertIn("| op_table.gpu | 1 | 0 | 2 | 0 |", report)

    def test_a_skip_is_reported_with_its_reason(self):
        self.assemble("Ops.Skips")
        report = self.check("tests")
        self.assertIn("- skipped (There is no NCCL.): op_table.gpu Ops.Skips", report)

    def test_a_test_that_finds_no_gpu_has_not_passed(self):
        self.assemble(script="exit 77")
        self.assertIn("op_table.gpu (found no GPU)", self.check("tests", ends="FAILED"))

    def test_a_program_that_fails_after_its_cases_has_not_passed(self):
        self.assemble(script=GTEST.replace("${status:-0}", "3"))
        self.assertIn("op_table.gpu (exit status 3)", self.check("tests", ends="FAILED"))

    def test_patterns_select_tests_or_cases(self):
        self.assemble("Ops.Adds Ops.Wrong")
        self.check("tests", tests=["nn"])
        self.check("tests", tests=["op_table:*.Adds"])
        self.check("tests", tests=["Linear.*"])
        self.assertEqual(self.calls("ran"), ["Linear.Learns", "Ops.Adds", "Linear.Learns"])
        self.assertIn("no case matches x", self.check("tests", tests=["x"], ends="NOT FINISHED"))

    def test_a_case_that_no_benchmark_has_leaves_the_check_unfinished(self):
        self.assemble()
        self.check("steps", cases=["gcn/h61"], ends="NOT FINISHED")

    def test_a_bare_machine_goes_on_from_the_archive_and_repeats_only_what_failed(self):
        self.assemble("Ops.Adds Ops.Illegal")
        self.check("tests", "steps", ends="FAILED")
        returned = shutil.move(self.output / archive.FILE, self.home)
        shutil.rmtree(self.kit / session.RESULTS)
        self.log.write_text("")
        os.environ["MENDED"] = "yes"
        report = self.check("tests", "steps", skip_done=returned)
        self.assertEqual(self.calls("ran"), ["Ops.Illegal"])
        self.assertEqual(self.calls("bench_steps"), ["--benchmark_list_tests"])
        self.assertIn("| op_table.gpu | 2 | 0 | 0 | 0 |", report)
        self.assertIn("| gcn/h16 | 0.500 | 2.00 |", report)

    def test_going_on_from_nothing_is_refused(self):
        self.assemble()
        with self.assertRaisesRegex(UsageError, "holds no results"):
            self.check("tests", skip_done=str(self.home / "absent.tar.gz"))

    def test_a_loss_or_a_metric_that_is_not_the_cpus_fails(self):
        self.assemble()
        os.environ["GPU_LOSS"] = "2.01"  # Within TF32's rounding, but not float32's.
        report = self.check("train", ends="FAILED")
        self.assertIn("### train: gcn on cuda fp32 (loss 1 is 2.01, and 2.0 on the CPU)", report)
        self.assertNotIn("### train: gcn on cuda (", report)
        os.environ["GPU_ACCURACY"] = "0.7"
        self.assertIn("gcn on cuda (test_accuracy is 0.7,", self.check("train", ends="FAILED"))

    def test_a_workload_without_its_data_is_skipped(self):
        self.assemble()
        self.assertRegex(self.check("train"), r"- skipped \(.* held no camels_us .*\): runoff")

    def test_a_failed_step_hides_no_other_and_is_retried_with_our_own_kernels(self):
        self.assemble()
        os.environ["BROKEN_STEP"] = "gcn/h16/cuda/compiled"
        report = self.check("steps", ends="FAILED")
        self.assertRegex(report, r"(?s)gcn/h16/cuda/compiled \(exit status 1\).*cuSPARSE refused")
        self.assertIn("| gcn/h16 with our own kernels | 0.500 |", report)
        self.assertIn("| gcn/h16/scatter | 0.500 | 2.00 |", report)

    def test_the_peers_take_their_turns_right_after_our_timing(self):
        self.assemble()
        self.check("pytorch")
        *_, ours, _, first, second = self.log.read_text().splitlines()
        self.assertIn("gcn/h16/cuda/compiled", ours)
        self.assertEqual([first, second], ["turn graph_bf16", "turn compile"])

    def test_a_late_peer_is_unfinished_and_a_refused_mode_fails_alone(self):
        self.assemble()
        os.environ |= {"SLOW_MODE": "compile", "REFUSED_MODE": "graph"}
        with mock.patch.object(session, "PEER_SECONDS", 2):
            report = self.check("pytorch", ends="FAILED")
        self.assertIn("- NOT FINISHED (not ready in time): gcn/h16 in PyTorch (compile)", report)
        self.assertIn("gcn/h16 in PyTorch (graph) (no timing)\n\n```\nno capture", report)
        self.assertIn("| gcn/h16 | 0.500 | 40.0 | 1.00 | 80.0x |", report)

    def test_memcheck_names_the_case_that_overruns_an_exact_allocation(self):
        self.assemble("Ops.Overruns Ops.Adds")
        report = self.check("sanitizer", ends="FAILED")
        self.assertIn("memcheck op_table.gpu Ops.Overruns (compute-sanitizer found", report)
        self.assertIn("| memcheck op_table.gpu | 1 | 0 | 1 | 0 |", report)

    def test_a_sanitizer_that_is_refused_or_missing_leaves_the_check_unfinished(self):
        self.assemble()
        self.fake("compute-sanitizer", "echo '========= Error: Device not supported'; exit 1")
        self.assertIn("Device not supported", self.check("sanitizer", ends="NOT FINISHED"))
        self.assertEqual(len(self.calls("compute-sanitizer")), 1)
        (self.bin / "compute-sanitizer").unlink()
        self.assertIn("it is not installed", self.check("sanitizer", ends="NOT FINISHED"))

    def test_what_there_is_no_time_for_is_unfinished(self):
        self.assemble("Ops.Hangs Ops.Last")
        report = self.check("tests", tests=["op_table"], time_limit=2, ends="NOT FINISHED")
        self.assertIn("- NOT FINISHED (out of time): op_table.gpu Ops.Hangs", report)
        self.assertIn("(no time was left to start it): op_table.gpu Ops.Last", report)

    def test_the_archive_shortens_the_largest_logs_to_stay_under_its_limit(self):
        self.write("results/small.log", "whole")
        self.write("results/large.log", f"start{os.urandom(200_000).hex()}end")
        with mock.patch.object(archive, "MAX_BYTES", 100_000):
            archive.save(self.home / "results", self.home / "a.tar.gz")
        self.assertLess((self.home / "a.tar.gz").stat().st_size, 100_000)
        self.assertEqual(self.archived("small.log", self.home / "a.tar.gz"), "whole")
        self.assertRegex(self.archived("large.log", self.home / "a.tar.gz"), r"(?s)^start.*end$")

    def test_a_kit_holds_only_what_its_selection_needs(self):
        self.assemble(only=["tests"], tests=["nn"])
        self.assertEqual([file.name for file in (self.kit / "build/bin").iterdir()], ["nn_gpu"])
        self.check()
        self.assertRaisesRegex(UsageError, "only tests, and not steps", self.check, "steps")

    def launcher(self):
        kit.pack(self.kit, self.home / "kit.tar.xz")
        shutil.rmtree(self.kit)
        with tarfile.open(self.home / "kit.tar.xz") as packed:
            packed.extractall(self.home / "far away")
        del os.environ["REPRISE_DATA_DIR"]
        os.environ |= {"REPRISE_PEER_PYTHON": sys.executable, "PYTHONPATH": str(self.home / "site")}
        return [self.home / "far away" / kit.NAME / kit.LAUNCHER, f"--output={self.output}"]

    def test_a_pack_runs_elsewhere_with_its_files_and_pytorchs_libraries(self):
        self.write("site/nvidia/cu13/lib/libcublas.so.13", "")
        self.assemble("Ops.FindsItsFiles")
        subprocess.run([*self.launcher(), "--only=tests"], capture_output=True, check=True)
        self.assertIn("Ops.FindsItsFiles", self.calls("ran"))

    def test_results_are_published_while_a_case_still_runs(self):
        self.assemble("Ops.Wrong Ops.Hangs")
        report, deadline = self.output / "gpu-report.md", time.monotonic() + 40
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*self.launcher(), "--only=tests"], **quiet) as running:
            self.addCleanup(running.terminate)
            while not (report.exists() and "Ops.Wrong" in report.read_text()):
                self.assertLess(time.monotonic(), deadline)
                time.sleep(0.1)
            self.assertIn("Ops.Wrong", self.archived("results.json"))
            self.assertIsNone(running.poll())
            running.terminate()
        self.assertIn("The stage tests did not finish.", report.read_text())

    def test_a_pack_over_the_limit_is_refused(self):
        self.assemble()
        with mock.patch.object(kit, "MAX_PACK_BYTES", 100):
            self.assertRaises(DevError, kit.pack, self.kit, self.home / "kit.tar.xz")
