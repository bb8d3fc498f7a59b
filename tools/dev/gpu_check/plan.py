"""What a kit is to run. It is written when the kit is made, so that running it needs no CMake."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

FILE = "plan.json"
KIT = "@KIT@"  # Stands for the kit's folder, wherever that ends up.
DATA_FOLDER = "data"
DOCTOR = "reprise-doctor"


@dataclass(frozen=True)
class Test:
    name: str
    command: list[str]
    environment: dict[str, str]

    @property
    def is_probe(self) -> bool:
        return self.name.startswith("probes.")

    @property
    def stem(self) -> str:
        """The name that a test shares with its emulated twin."""
        return self.name.rpartition(".")[0]


@dataclass(frozen=True)
class Plan:
    revision: str
    emulated: bool
    programs: str  # The build's bin/.
    tests: list[Test]
    # The selection that the kit was made for, which is what it runs by default.
    stages: list[str]
    test_patterns: list[str]
    cases: list[str]


def save(plan: Plan, kit: Path) -> None:
    (kit / FILE).write_text(json.dumps(asdict(plan), indent=2))


def load(kit: Path) -> Plan:
    location = json.dumps(str(kit))[1:-1]
    fields = json.loads((kit / FILE).read_text().replace(KIT, location))
    return Plan(**fields | {"tests": [Test(**test) for test in fields["tests"]]})
