"""Groups sources as the build's unity files do, so that each header is parsed once for a group."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

UNITY_PREFIX = "UnifiedSource-"
MEMBER = re.compile(r'^#include "(.+)"  // NOLINT$', re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    """What one run of clang-tidy reads: a unity file, or a source by itself."""

    file: Path
    sources: tuple[Path, ...]

    @staticmethod
    def alone(source: Path) -> "Unit":
        return Unit(source, (source,))


def unity_files(compiled: Iterable[Path], root: Path) -> list[Unit]:
    return [
        Unit(file, tuple(root / name for name in MEMBER.findall(file.read_text())))
        for file in compiled
        if file.name.startswith(UNITY_PREFIX)
    ]


def cover(sources: Collection[Path], unities: Iterable[Unit]) -> list[Unit]:
    """Units that hold these sources and no other, the largest first."""
    wanted, left = set(sources), set(sources)
    units = []
    for unity in unities:
        if wanted.issuperset(unity.sources) and not left.isdisjoint(unity.sources):
            units.append(unity)
            left.difference_update(unity.sources)
    units += map(Unit.alone, sorted(left))
    return sorted(units, key=lambda unit: -len(unit.sources))
