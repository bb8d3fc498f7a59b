"""A job on two hosts, which are network namespaces of this one. It needs root and iproute2.

PROGRAMS names the folder of the examples. The launcher and the ranks use a link each, so that the
ranks' can be cut alone.
"""

import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

PROGRAMS = Path(os.environ["PROGRAMS"]).resolve()
HOSTS = [f"reprise{os.getpid()}{side}" for side in "ab"]
LINKS = {"control": "10.77.1", "ranks": "10.77.2"}
AGENT = """#!/bin/sh
shift
exec ip netns exec {0} unshare --uts sh -c "hostname {0}; $*"
"""


def ip(*words):
    subprocess.run(["ip", *words], check=True)


class TwoHosts(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        for host in HOSTS:
            ip("netns", "add", host)
            self.addCleanup(ip, "netns", "delete", host)
            ip("-n", host, "link", "set", "lo", "up")
        for link, net in LINKS.items():
            peer = ["peer", "name", link, "netns", HOSTS[1]]
            ip("-n", HOSTS[0], "link", "add", link, "type", "veth", *peer)
            for number, host in enumerate(HOSTS, 1):
                ip("-n", host, "address", "add", f"{net}.{number}/24", "dev", link)
                ip("-n", host, "link", "set", link, "up")
        self.agent = self.folder / "agent"
        self.agent.write_text(AGENT.format(HOSTS[1]))
        self.agent.chmod(0o755)

    def start(self, *flags):
        command = ["ip", "netns", "exec", HOSTS[0], "mpirun", "--allow-run-as-root"]
        settings = {
            "plm_rsh_agent": self.agent,
            "oob_tcp_if_include": "control",
            "pml": "ob1",
            "btl": "self,tcp",
            "btl_tcp_if_include": "ranks",
        }
        for name, value in settings.items():
            command += ["--mca", name, value]
        command += ["--bind-to", "none", "--host", "10.77.1.1,10.77.1.2", PROGRAMS / "gin"]
        command += ["--device", "cpu", "--threads", "1", "--save", self.folder / "weights", *flags]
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
