"""A job on two hosts. PROGRAMS names the folder of the examples, and PYTHONPATH has benchmarks."""

import os
import subprocess
import tempfile
import time
import unittest
from contextlib import ExitStack
from pathlib import Path

from compare.hosts import HOSTS, ip, two_hosts

PROGRAMS = Path(os.environ["PROGRAMS"]).resolve()


class TwoHosts(unittest.TestCase):
    def setUp(self):
        stack = ExitStack()
        self.addCleanup(stack.close)
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.launcher = stack.enter_context(two_hosts())

    def start(self, *flags):
        command = [*self.launcher, PROGRAMS / "gin", "--device", "cpu", "--threads", "1"]
        command += ["--save", self.folder / "weights", *flags]
        job = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.addCleanup(job.terminate)
        return job

    def test_the_hosts_train_one_model(self):
        job = self.start("--epochs", "3")
        output, errors = job.communicate(timeout=120)
        self.assertEqual(job.returncode, 0, errors)
        self.assertIn("ranks: 2, of which 1 on this host", output)

    def test_a_cut_link_ends_the_job_and_keeps_the_weights(self):
        log = self.folder / "metrics.csv"
        job = self.start("--epochs", "1000000", "--rank-timeout", "5", "--log", self.folder)
        while job.poll() is None and not (log.exists() and "loss" in log.read_text()):
            time.sleep(0.05)
        ip("-n", HOSTS[1], "link", "set", "ranks", "down")
        errors = job.communicate(timeout=120)[1]
        self.assertEqual(job.returncode, 1, errors)
        self.assertRegex(errors, r"gave up after \d+ s of waiting for rank 1")
        check = [PROGRAMS / "gin", "--epochs", "0", "--load", self.folder / "weights"]
        subprocess.run(check, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    unittest.main()
