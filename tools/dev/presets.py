"""Reads what ./dev must know of a CMake preset before CMake itself may be installed."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dev.shell import ROOT, UsageError

DEFAULT = "release"
FILES = ("CMakePresets.json", "CMakeUserPresets.json")


@dataclass(frozen=True)
class Preset:
    name: str
    folder: Path
    variables: dict[str, str]
    chooses_compiler: bool
    test_label: str | None  # Its test preset runs only the tests with this label.


def is_on(value: str) -> bool:
    return value.upper() in {"1", "ON", "TRUE", "Y", "YES"}


def _flatten(name: str, declared: dict[str, Any]) -> dict[str, Any]:
    """A preset with all that it inherits. As in CMake, the earlier of two parents wins."""
    own = declared[name]
    inherits = own.get("inherits", [])
    parents = [inherits] if isinstance(inherits, str) else inherits
    flat: dict[str, Any] = {"cacheVariables": {}}
    for layer in [*(_flatten(parent, declared) for parent in reversed(parents)), own]:
        variables = flat["cacheVariables"] | layer.get("cacheVariables", {})
        flat |= layer | {"cacheVariables": variables}
    return flat


def _declared(kind: str) -> dict[str, Any]:
    files = [ROOT / name for name in FILES if (ROOT / name).exists()]
    return {
        preset["name"]: preset
        for file in files
        for preset in json.loads(file.read_text()).get(kind, [])
    }


def load(name: str) -> Preset:
    declared = _declared("configurePresets")
    visible = [key for key, preset in declared.items() if not preset.get("hidden")]
    if name not in visible:
        raise UsageError(f"there is no preset {name!r}. There are: {', '.join(visible)}.")
    flat = _flatten(name, declared)
    folder = flat["binaryDir"].replace("${sourceDir}", str(ROOT)).replace("${presetName}", name)
    variables = {
        key: str(value["value"] if isinstance(value, dict) else value)
        for key, value in flat["cacheVariables"].items()
        if value is not None
    }
    chooses_compiler = "toolchainFile" in flat or "CMAKE_CXX_COMPILER" in variables
    included = _declared("testPresets").get(name, {}).get("filter", {}).get("include", {})
    return Preset(name, ROOT / folder, variables, chooses_compiler, included.get("label"))
