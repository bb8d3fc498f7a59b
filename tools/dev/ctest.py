"""The tests that a configured tree has registered with CTest."""

import json
from dataclasses import dataclass
from pathlib import Path

from dev.shell import DevError, capture


@dataclass(frozen=True)
class RegisteredTest:
    name: str
    command: list[str]  # Empty until its program is built.
    labels: list[str]
    environment: dict[str, str]

    @property
    def target(self) -> str:
        """The program of a native test, as tests/support/add_test.cmake names it."""
        return f"{self.name.partition('.')[0]}_test"


def registered_tests(tree: Path) -> list[RegisteredTest]:
    listing = capture(["ctest", "--test-dir", tree, "--show-only=json-v1"])
    if listing.returncode != 0:
        raise DevError(f"ctest cannot list the tests of {tree}: {listing.stderr.strip()}")
    tests = []
    for test in json.loads(listing.stdout)["tests"]:
        properties = {each["name"]: each["value"] for each in test.get("properties", [])}
        environment = dict(pair.split("=", 1) for pair in properties.get("ENVIRONMENT", []))
        labels = properties.get("LABELS", [])
        tests.append(RegisteredTest(test["name"], test.get("command", []), labels, environment))
    return tests
