"""Programs that are logged, watched, and ended with all that they started when time is up."""

import contextlib
import os
import select
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from dev.shell import Command

# A job may return further jobs, which go to the back of the queue.
Job = Callable[[], "Iterable[Job] | None"]

# A group within our session is still reached by whoever ends the session.
if sys.version_info >= (3, 11):
    OWN_GROUP: dict[str, Any] = {"process_group": 0}
else:
    OWN_GROUP: dict[str, Any] = {"start_new_session": True}


class Process:
    """One program. Its two outputs go to `log` as they are read."""

    def __init__(
        self, command: Command, environment: Mapping[str, str], log: Path, cwd: Path | None
    ) -> None:
        self.log = log
        self.output = ""
        self.is_late = False  # It was ended at a deadline.
        self.is_hung = False  # It was ended for its silence.
        self._unread = b""
        log.write_text(f"$ {shlex.join(map(str, command))}\n")
        self._child = subprocess.Popen(
            command,
            cwd=cwd,
            env={**os.environ, **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            **OWN_GROUP,
        )

    def _read(self, deadline: float, patience: float) -> bytes:
        """Returns nothing once the program has ended, or has been ended for taking too long."""
        assert self._child.stdout
        if self._child.stdout.closed:
            return b""
        left = deadline - time.monotonic()
        if left > 0 and select.select([self._child.stdout], [], [], min(left, patience))[0]:
            chunk = os.read(self._child.stdout.fileno(), 1 << 16)
            with self.log.open("ab") as log:
                log.write(chunk)
            self.output += chunk.decode(errors="replace")
            if not chunk:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._child.wait(min(left, patience))
            return chunk
        self.is_late, self.is_hung = left <= patience, left > patience
        return b""

    def lines(self, deadline: float, patience: float) -> Iterator[str]:
        """The lines not yet taken. The program may be silent for `patience` seconds at a time."""
        while True:
            while b"\n" not in self._unread and (chunk := self._read(deadline, patience)):
                self._unread += chunk
            line, newline, self._unread = self._unread.partition(b"\n")
            if line or newline:
                yield line.decode(errors="replace")
            if not newline:
                self.close()
                return

    def finish(self, deadline: float, patience: float) -> "Process":
        for _ in self.lines(deadline, patience):
            pass
        return self

    def tell(self, line: str) -> None:
        assert self._child.stdin
        with contextlib.suppress(BrokenPipeError):  # Its exit status will tell why.
            self._child.stdin.write(f"{line}\n".encode())

    def kill(self) -> None:
        assert self._child.stdout
        if not self._child.stdout.closed:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._child.__exit__(None, None, None)

    @property
    def status(self) -> int | None:
        return self._child.returncode

    @property
    def ending(self) -> str:
        """How it ended, for a report."""
        if self.is_late or self.is_hung:
            return "out of time" if self.is_late else "timed out"
        status = self.status or 0
        return f"exit status {status}" if status >= 0 else f"killed: {signal.strsignal(-status)}"


def run_jobs(jobs: Iterable[Job], at_once: int) -> None:
    pool = ThreadPoolExecutor(at_once)
    try:
        running: set[Future[Iterable[Job] | None]] = {pool.submit(job) for job in jobs}
        while running:
            ended, running = wait(running, return_when=FIRST_COMPLETED)
            running |= {pool.submit(job) for each in ended for job in each.result() or ()}
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
