"""Where things are, how other programs are run, and how the user is told."""

import contextlib
import fcntl
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INTERRUPTED = 130

Command = Sequence[str | Path]


class DevError(Exception):
    """A failure that the user can act on. Its text is the whole report."""


class UsageError(DevError):
    """A command line that makes no sense."""


def cache_folder() -> Path:
    """The home of whatever outlives a checkout: tools, lint results, the PyTorch peer."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "reprise"


def say(message: str) -> None:
    """Reports on standard error: standard output belongs to what the user asked for."""
    print(f"dev: {message}", file=sys.stderr, flush=True)


def exit_status_of(command: Callable[[], None]) -> int:
    """Runs a command, turning a failure into one message and an exit status."""
    try:
        command()
    except (DevError, OSError) as error:
        say(str(error))
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0


def succeeds(command: Command, *, cwd: Path = ROOT, to_stdout: bool = False) -> bool:
    """Runs a command in view of the user, its output going to standard error unless asked."""
    stdout = None if to_stdout else sys.__stderr__
    return subprocess.run(command, cwd=cwd, stdout=stdout, check=False).returncode == 0


def run(command: Command, *, cwd: Path = ROOT) -> None:
    """Like `succeeds`, for a command without which there is no going on."""
    if not succeeds(command, cwd=cwd):
        raise DevError(f"this command failed: {shlex.join(map(str, command))}")


def capture(command: Command, *, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Runs a command out of sight, and keeps both of its outputs."""
    return subprocess.run(
        command, cwd=cwd, capture_output=True, text=True, errors="replace", check=False
    )


def output_of(command: Command) -> str:
    """What a probe prints, or nothing if the program is absent or fails."""
    try:
        result = capture(command)
    except FileNotFoundError:
        return ""
    return result.stdout if result.returncode == 0 else ""


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps a second ./dev out of a folder, which is created if need be."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another ./dev to finish in {folder}")
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
