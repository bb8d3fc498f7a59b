"""The comparison with PyTorch, on fake programs that report fixed numbers."""

import json
import os
import re

from compare import tables
from compare.programs import Settings
from compare.results import Results, Step, median_of
from dev import bench
from dev.shell import DevError, UsageError
from fake_benchmarks import fake_benchmarks
from sandbox import SandboxTest


class BenchTest(SandboxTest):
    def setUp(self):
        super().setUp()
        os.environ["REPRISE_PEER_PYTHON"] = str(fake_benchmarks(self))

    def measure(self, *cases):
        return bench.measure(self.bin, cases, Settings("cpu", threads=3, min_seconds=1))

    def rows(self, results, case):
        lines = tables.render(results).splitlines()
        cells = [re.findall(r"[^| ]+", line) for line in lines]
        return [row[1:] for row in cells if row[:1] == [case]]

    def test_a_step_is_judged_against_the_fastest_mode_and_against_eager(self):
        times, memory = self.rows(self.measure("gcn/h16"), "gcn/h16")
        self.assertEqual(times, ["0.500", "2.00", "40.0", "10.0", "20.0", "20.0x", "80.0x"])
        self.assertEqual(memory, ["30.0", "30.0", "400", "400", "400"])

    def test_on_a_gpu_bfloat16_is_shown_but_is_not_the_fastest_mode(self):
        self.fake_gpu()
        results = bench.measure(self.bin, ["gcn/h16"], Settings("cuda", threads=1, min_seconds=1))
        times = ["0.500", "2.00", "40.0", "4.00", "3.00", "1.00", "1.00"]
        self.assertEqual(self.rows(results, "gcn/h16")[0], [*times, "6.00x", "80.0x", "2.00x"])

    def test_a_variant_shares_the_peer_of_its_case(self):
        plain, scatter = self.measure("gcn").steps
        self.assertEqual((scatter.case, scatter.pytorch), ("gcn/h16/scatter", plain.pytorch))
        self.assertEqual(sum("step gcn/h16" in call for call in self.calls("python")), 3)

    def test_a_case_without_a_peer_has_no_ratio(self):
        self.assertEqual(self.rows(self.measure("mlp"), "mlp/tiny")[0], ["0.500", "2.00"])

    def test_products_stand_beside_torch_and_eigen(self):
        (row,) = self.rows(self.measure("gemm"), "gemm/8x8x8/nt")
        self.assertEqual(row, ["100", "50.0", "25.0", "2.00x", "4.00x"])

    def test_both_sides_get_the_same_threads(self):
        self.measure("gcn/h16")
        self.assertEqual(set(self.calls("threads")), {"3"})
        self.assertTrue(all("--threads=3" in call for call in self.calls("python")))

    def test_the_json_holds_the_ratios(self):
        report = json.loads(json.dumps(self.measure().as_json()))
        self.assertEqual(report["steps"][0]["fastest_mode"], "tuned")
        self.assertEqual(report["steps"][0]["ratio_to_fastest"], 20)
        self.assertEqual(report["kernels"][0]["reprise"]["GB/s"], 12)

    def test_a_failed_mode_is_reported_and_the_rest_is_still_measured(self):
        os.environ["BROKEN_MODE"] = "compile"
        results = self.measure("gcn/h16")
        self.assertEqual(list(results.steps[0].pytorch), ["eager", "tuned"])
        failure = "FAILED gcn/h16 in PyTorch (compile): exit status 1: no compiler"
        self.assertIn(failure, tables.render(results))

    def test_each_round_measures_both_sides_again(self):
        settings = Settings("cpu", threads=1, min_seconds=1, rounds=2)
        results = bench.measure(self.bin, ["gcn/h16", "gemm"], settings)
        self.assertEqual(sum("step gcn/h16" in call for call in self.calls("python")), 6)
        self.assertEqual(results.steps[0].ratio_to_fastest, 20)
        self.assertEqual(results.products[0].ratio_to_pytorch, 2)

    def test_a_figure_is_the_median_of_the_rounds_that_have_it(self):
        def round_of(ours, theirs):
            pytorch = {"eager": {"median_ms": theirs}} if theirs else {}
            step = Step("case", {"compiled": {"median_ms": ours}}, pytorch)
            return Results(Settings("cpu", 1, 1), "", "", steps=[step])

        (step,) = median_of([round_of(9, None), round_of(1, 10), round_of(2, 30)]).steps
        self.assertEqual(step.ratio_to_fastest, 20 / 2)

    def test_an_unknown_case_lists_the_known_ones(self):
        with self.assertRaisesRegex(UsageError, "no case 'gcn/h1'. There are: gcn/h16, "):
            self.measure("gcn/h1")

    def test_a_peer_that_does_not_exist_is_named(self):
        os.environ["REPRISE_PEER_PYTHON"] = "python-that-is-not"
        with self.assertRaisesRegex(DevError, "names python-that-is-not"):
            self.measure()

    def test_the_peer_is_installed_on_first_use(self):
        del os.environ["REPRISE_PEER_PYTHON"]
        self.fake("micromamba")
        self.assertEqual(bench.peer_python("cpu"), self.home / "cache/reprise/peer/bin/python")
        self.assertIn("pytorch-cpu pytorch_geometric", self.calls("micromamba")[0])
