"""Runs the example programs, and reads what they report."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# {0} stands for a folder that is laid out as REPRISE_DATA_DIR is.
CORA = "gcn --data {0}/cora/planetoid"
AG_NEWS = (
    "text --data {0}/ag_news/train_5000_text_label.csv --test {0}/ag_news/test.csv "
    "--vocab {0}/bert_vocab/bert-base-cased/vocab.txt"
)
CAMELS = "runoff --config {0}/camels_us/configs/quick.yml --data {0}/camels_us"
# From Debian's package dataset-fashion-mnist.
FASHION = "sparse_cnn --data /usr/share/datasets/fashion-mnist"


def words_of(command: str, data: Path) -> list[str]:
    return [word.format(data) for word in command.split()]


def has_its_files(words: Sequence[str]) -> bool:
    return all(Path(word).exists() for word in words if word.startswith("/"))


def results_of(
    programs: Path, words: Sequence[str], launcher: Sequence[str] = ()
) -> dict[str, Any]:
    """The run's `--json`. It works in a temporary folder, so paths must be absolute."""
    with tempfile.TemporaryDirectory() as folder:
        command = [str(programs.resolve() / words[0]), *words[1:], "--json", "results.json"]
        subprocess.run([*launcher, *command], check=True, stdout=subprocess.DEVNULL, cwd=folder)
        return dict(json.loads(Path(folder, "results.json").read_text()))
