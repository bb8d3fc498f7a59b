"""Installs the peers, downloads real pretrained models, and compares: run.py BUILD/bin."""

import os
import sys
from pathlib import Path

from dev.environments import pip_environment
from dev.shell import cache_folder, run

HERE = Path(__file__).resolve().parent
PEERS = ("torch", "transformers", "timm", "neuralhydrology==1.13.0", "netCDF4")

if __name__ == "__main__":
    programs = Path(sys.argv[1]).resolve()
    python = pip_environment(cache_folder() / "peers", PEERS) / "python"
    models = cache_folder() / "pretrained"
    os.environ |= {"PROGRAMS": f"{programs}/", "REPRISE_PRETRAINED_DIR": str(models)}
    run([python, HERE.parent / "fixtures/make_pretrained.py", models])
    run([programs / "tests/examples_test", "--gtest_filter=Pretrained.*"])
    run([python, "-W", "ignore", HERE / "neuralhydrology_test.py"])
