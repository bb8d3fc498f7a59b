"""Two hosts, which are network namespaces of this one. It needs root and iproute2.

The launcher and the ranks use a link each, so that the ranks' can be cut or slowed alone.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

HOSTS = [f"reprise{os.getpid()}{side}" for side in "ab"]
LINKS = {"control": "10.77.1", "ranks": "10.77.2"}
AGENT = """#!/bin/sh
shift
exec ip netns exec {0} unshare --uts sh -c "hostname {0}; $*"
"""


def ip(*words: str) -> None:
    subprocess.run(["ip", *words], check=True)


@contextmanager
def two_hosts() -> Iterator[list[str]]:
    """Gives the words that start a program with a rank on each."""
    with ExitStack() as stack:
        for host in HOSTS:
            ip("netns", "add", host)
            stack.callback(ip, "netns", "delete", host)
            ip("-n", host, "link", "set", "lo", "up")
        for link, net in LINKS.items():
            peer = ["peer", "name", link, "netns", HOSTS[1]]
            ip("-n", HOSTS[0], "link", "add", link, "type", "veth", *peer)
            for number, host in enumerate(HOSTS, 1):
                ip("-n", host, "address", "add", f"{net}.{number}/24", "dev", link)
                ip("-n", host, "link", "set", link, "up")
        agent = Path(stack.enter_context(tempfile.TemporaryDirectory()), "agent")
        agent.write_text(AGENT.format(HOSTS[1]))
        agent.chmod(0o755)
        command = ["ip", "netns", "exec", HOSTS[0], "mpirun", "--allow-run-as-root"]
        settings = {
            "plm_rsh_agent": str(agent),
            "oob_tcp_if_include": "control",
            "pml": "ob1",
            "btl": "self,tcp",
            "btl_tcp_if_include": "ranks",
        }
        for name, value in settings.items():
            command += ["--mca", name, value]
        yield [*command, "--bind-to", "none", "--host", "10.77.1.1,10.77.1.2"]


def limit_ranks_link(rate: str) -> None:
    bucket = ["tbf", "rate", rate, "burst", "64kb", "latency", "50ms"]
    for host in HOSTS:
        # The shaper would cut a larger packet up on the ranks' cores, which a card spares them.
        ip("-n", host, "link", "set", "ranks", "gso_max_size", "60000")
        subprocess.run(
            ["tc", "-n", host, "qdisc", "add", "dev", "ranks", "root", *bucket], check=True
        )
