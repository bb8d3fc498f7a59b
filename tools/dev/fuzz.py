"""Runs libFuzzer on the parsers of files, one after another."""

import re
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from dev import build_tree, packages, presets
from dev.packages import Package
from dev.shell import DevError, UsageError, capture, output_of

TOOLS = (
    Package("clang-22", None, "clang++-22", essential=True),
    Package("libclang-rt-22-dev", None, essential=True),
    Package("llvm-22", None, "llvm-symbolizer-22"),
)
# What an input of a few kilobytes may cost, under the sanitizers, before it counts as a finding.
LIMITS = ("-max_len=8192", "-timeout=10", "-malloc_limit_mb=256", "-rss_limit_mb=2048")
ASAN = "quarantine_size_mb=16"  # One input frees less than that, and reused pages are faster.
LINES_SHOWN = 60
IN_MEMORY = Path("/dev/shm")  # Each input is written to files, and some are synced.


def _search(program: Path, target: str, folder: Path, seconds: int) -> bool:
    """Goes on from the inputs that earlier runs kept, and tells whether all went well."""
    corpus = folder / "corpus" / target
    findings = folder / "findings"
    for each in (corpus, findings):
        each.mkdir(parents=True, exist_ok=True)
    command = [str(program), f"--target={target}", *LIMITS]
    flags = [f"-max_total_time={seconds}", f"-artifact_prefix={findings}/{target}-"]
    flags += ["-print_funcs=0"]
    with tempfile.TemporaryDirectory(dir=IN_MEMORY if IN_MEMORY.is_dir() else None) as scratch:
        result = capture(
            ["env", f"TMPDIR={scratch}", f"ASAN_OPTIONS={ASAN}", *command, *flags, corpus]
        )
    done = re.search(r"^Done (\d+) runs in (\d+) second", result.stderr, re.MULTILINE)
    if result.returncode == 0 and done:
        print(f"{target}: nothing found in {int(done[1]):,} runs, {done[2]} s", flush=True)
        return True
    report = [line for line in result.stderr.splitlines() if not re.match(r"#\d+\t", line)]
    print(f"{target}: FAILED", *report[-LINES_SHOWN:], sep="\n", flush=True)
    if written := re.search(r"Test unit written to (.+)", result.stderr):
        print(f"To see it again: {shlex.join([*command, written[1]])}", flush=True)
    return False


def run(chosen: Sequence[str], seconds: int) -> None:
    packages.require(TOOLS)
    preset = presets.load("fuzz")
    build_tree.build(preset, {build_tree.Part.TESTS}, ["fuzz"])
    program = preset.folder / "bin/fuzz"
    targets = output_of([program]).split()
    if not targets:
        raise DevError(f"{program} does not start. Run it to see why.")
    if unknown := [name for name in chosen if name not in targets]:
        raise UsageError(f"there is no target {unknown[0]!r}. There are: {', '.join(targets)}.")
    failed = [
        name for name in chosen or targets if not _search(program, name, preset.folder, seconds)
    ]
    if failed:
        raise DevError(f"fuzzing found faults in: {', '.join(failed)}.")
