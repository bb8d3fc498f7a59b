"""Conda and pip environments in the user's cache folder. None of them needs root."""

import shutil
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from dev import packages
from dev.shell import DevError, locked, run, say


def find_conda() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def create_conda_environment(conda: str, prefix: Path, specs: Sequence[str]) -> None:
    """Makes `prefix` anew. A failure leaves nothing there that could pass for an environment."""
    say(f"installing from conda-forge into {prefix}: {' '.join(specs)}")
    shutil.rmtree(prefix, ignore_errors=True)
    channel = ["--override-channels", "--channel", "conda-forge"]
    try:
        run([conda, "create", "--yes", "--quiet", "--prefix", prefix, *channel, *specs])
    except BaseException:
        shutil.rmtree(prefix, ignore_errors=True)
        raise


def _require_venv_module() -> None:
    if find_spec("ensurepip"):
        return
    # Debian splits this part of the standard library off.
    if not packages.can_install():
        raise DevError("this Python cannot make virtual environments: install python3-venv.")
    packages.install([f"python{sys.version_info.major}.{sys.version_info.minor}-venv"])


def pip_environment(prefix: Path, requirements: Sequence[str]) -> Path:
    """Returns the bin folder of a virtual environment, made if it lacks these requirements."""
    programs, receipt = prefix / "bin", prefix / "requirements.txt"
    wanted = "".join(f"{requirement}\n" for requirement in requirements)
    with locked(prefix):
        # The interpreter is a link, which an upgrade of the system's Python can break.
        if (programs / "python").exists() and receipt.exists() and receipt.read_text() == wanted:
            return programs
        say(f"installing with pip into {prefix}: {' '.join(requirements)}")
        _require_venv_module()
        run([sys.executable, "-m", "venv", "--clear", prefix])
        try:
            run([programs / "python", "-m", "pip", "install", "--quiet", *requirements])
        except BaseException:
            shutil.rmtree(programs)
            raise
        receipt.write_text(wanted)
    return programs
