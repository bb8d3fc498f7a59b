"""The summary of `./dev bench wide`, from a fake peer that reports fixed numbers."""

import json
import os

from compare import wide
from compare.programs import Settings
from dev import bench
from dev.shell import DevError, UsageError
from sandbox import SandboxTest


def row(family, subject, mode, ratio):
    times = {"reprise_ms": 1, "peer_ms": ratio, "peer_form": "eager", "shapes": "3x5"}
    return {"row": {"family": family, "subject": subject, "size": "large", "mode": mode} | times}


class WideTest(SandboxTest):
    def measure(self, *answers, status=0):
        peer = self.home / "peer"
        lines = "".join(f"echo '{json.dumps(answer)}'\n" for answer in answers)
        peer.write_text(f'#!/bin/sh\necho "$@" > "$0.words"\n{lines}exit {status}\n')
        peer.chmod(0o755)
        os.environ["REPRISE_PEER_PYTHON"] = str(peer)
        return bench.measure_wide(self.bin, ["wide"], Settings("cpu", 3, 1), seed=17)

    def test_the_worst_case_comes_first_under_the_geometric_means(self):
        results = self.measure(
            row("ops", "exp", "forward", 8),
            row("ops", "sin", "gradients", 0.5),
            row("training", "mlp", "compiled", 3),
        )
        text = wide.render(results)
        self.assertRegex(text, r"Ops, forward and with gradients \| +2 \| +2.00x \| 0.500x \| +1")
        self.assertRegex(text, r"Training, compiled +\| +1 \| +3.00x")
        self.assertLess(text.index("sin, large"), text.index("exp, large"))
        self.assertIn("--seed=17 --threads=3", (self.home / "peer.words").read_text())

    def test_a_disagreement_and_a_crash_are_failures_that_keep_the_rest(self):
        results = self.measure(
            {"failure": "sin differs"}, row("ops", "exp", "forward", 2), status=9
        )
        self.assertEqual(len(results.rows), 1)
        self.assertIn("FAILED sin differs", wide.render(results))
        self.assertIn("status 9 after wide/ops/exp", results.failures[1])

    def test_no_result_at_all_is_an_error(self):
        with self.assertRaisesRegex(UsageError, "there is no case wide"):
            self.measure()
        with self.assertRaisesRegex(DevError, "could not start"):
            self.measure(status=1)
