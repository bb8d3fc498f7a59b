"""Times the examples in turns with transformers and NeuralHydrology, and prints a table's rows.

originals.py BUILD/bin PEER_PYTHON MODELS DATA [WORD]

MODELS holds all-MiniLM-L6-v2 and distilgpt2, and DATA is as for REPRISE_DATA_DIR. With a WORD, it
runs only the rows that contain it.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

PROMPT = "The river rose in the night, and"


@dataclass(frozen=True)
class Rows:
    """Each method times one turn of ours and one of the peer's, in milliseconds."""

    programs: Path
    python: Path
    models: Path
    data: Path

    def ours(self, example: str, *flags: object) -> Any:
        with tempfile.NamedTemporaryFile(suffix=".json") as file:
            command = [self.programs / example, *flags, "--device", "cpu", "--json", file.name]
            subprocess.run(list(map(str, command)), check=True, capture_output=True)
            return json.loads(Path(file.name).read_text())

    def peer(self, module: str, *arguments: object) -> Any:
        command = list(map(str, [self.python, "-m", f"peer.{module}", *arguments]))
        result = subprocess.run(command, cwd=Path(__file__).parent, check=True, capture_output=True)
        return json.loads(result.stdout.splitlines()[-1])

    def epoch(self) -> tuple[float, float]:
        model, news = self.models / "all-MiniLM-L6-v2", self.data / "ag_news"
        train, test = news / "train_5000_text_label.csv", news / "test.csv"
        ours = self.ours(
            "text", "--pretrained", model, "--data", train, "--test", test, "--epochs", 1
        )["metrics"]
        theirs = self.peer("pretrained", "epoch", model, "fp32", train, test)
        print(f"accuracy {ours['test_accuracy']:.3f} and {theirs['accuracy']:.3f}", file=sys.stderr)
        steady = (157 - ours["warmup_steps"]) / ours["steps_per_second"]  # 5,000 rows, by 32.
        return 1e3 * (ours["warmup_seconds"] + steady), 1e3 * theirs["seconds"]

    def step(self, precision: str) -> tuple[float, float]:
        model = self.models / "distilgpt2"
        flags = [
            "--data",
            self.data / "ag_news/test.csv",
            "--max-steps",
            8,
            "--precision",
            precision,
        ]
        ours = self.ours("gpt", "--pretrained", model, *flags)
        return ours["timing"]["step_ms"], self.peer("pretrained", "step", model, precision)["ms"]

    def token(self, precision: str) -> tuple[float, float]:
        model = self.models / "distilgpt2"
        flags = ["--prompt", PROMPT, "--tokens", 100, "--temperature", 0, "--precision", precision]
        ours = self.ours("gpt", "--pretrained", model, *flags)
        return ours["metrics"]["token_ms"], self.peer("pretrained", "token", model, precision)["ms"]

    def runoff(self, model: str, hidden: int) -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as run:
            flags = ["--data", self.data / "camels_us", "--max-steps", 20, "--output", run]
            flags += ["--test-basins", Path(run) / "one.txt", "--model", model, "--hidden", hidden]
            (Path(run) / "one.txt").write_text("01022500")
            ours = self.ours("runoff", *flags)
            return ours["timing"]["step_ms"], self.peer("hydrology", f"{run}/config.yml")["ms"]

    def all(self) -> Iterator[tuple[str, int, Callable[[], tuple[float, float]]]]:
        yield "all-MiniLM-L6-v2, an epoch", 1, self.epoch
        for precision in ("fp32", "bf16"):
            yield f"distilgpt2, a step in {precision}", 3, partial(self.step, precision)
            yield f"distilgpt2, a token in {precision}", 3, partial(self.token, precision)
        for model in ("gru", "ealstm"):
            for hidden in (64, 256):
                yield f"runoff, {model} of {hidden}", 3, partial(self.runoff, model, hidden)


if __name__ == "__main__":
    for name, turns, turn in Rows(*(Path(path).absolute() for path in sys.argv[1:5])).all():
        if all(word in name for word in sys.argv[5:]):
            ours, theirs = map(median, zip(*(turn() for _ in range(turns)), strict=True))
            print(f"| {name} | {ours:,.1f} | {theirs:,.1f} | {theirs / ours:.2f} |", flush=True)
