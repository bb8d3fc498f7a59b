"""Made-up files of any size, under the names that docs/examples/predicting.md gives them.

Each maker writes `count` inputs, with labels for training or without, and returns their classes.
"""

import csv
import datetime
import math
import random
import re
import shlex
import struct
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

MANUAL = Path(__file__).parent.parent / "docs/examples/predicting.md"


def commands(example: str) -> list[list[str]]:
    """The manual's two commands, without the program: to train, and to predict."""
    lines = re.findall(rf"^reprise-{example} (.*)", MANUAL.read_text(), re.MULTILINE)
    return [shlex.split(line) for line in lines]


def write_rows(file: Path, rows: Iterable[Sequence[object]]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", newline="") as out:
        csv.writer(out).writerows(rows)


def customers(folder: Path, count: int, labelled: bool) -> list[str]:
    """Raw ages and incomes, and a category. A customer knows two others of the same class."""
    classes = [("saver", "spender")[i % 2] for i in range(count)]
    rows: list[list[object]] = [["id", "age", "income", "region", "label"]]
    for i, name in enumerate(classes):
        age, region = random.gauss(30 + 25 * (i % 2), 5), random.choice(["north", "south"])
        rows.append([f"c{i}", round(age), round(random.gauss(50_000, 15_000)), region, name])
    write_rows(folder / "nodes.csv", rows if labelled else (row[:-1] for row in rows))
    edges = [[f"c{i}", f"c{(i + 2) % count}"] for i in range(count)]
    write_rows(folder / "edges.csv", [["source", "target"], *edges])
    return classes


def molecules(folder: Path, count: int, labelled: bool) -> list[str]:
    """Rings of five atoms, whose class shows in a raw attribute."""
    atoms = range(5 * count)
    bonds = [(i + 1, i - i % 5 + (i + 1) % 5 + 1) for i in atoms]
    write_rows(folder / "M_A.txt", (edge for a, b in bonds for edge in ((a, b), (b, a))))
    write_rows(folder / "M_graph_indicator.txt", ([i // 5 + 1] for i in atoms))
    masses = ([round(random.gauss(9000 + 40 * (i // 5 % 2), 5), 1)] for i in atoms)
    write_rows(folder / "M_node_attributes.txt", masses)
    if labelled:
        write_rows(folder / "M_graph_labels.txt", ([i % 2] for i in range(count)))
    return [str(i % 2) for i in range(count)]


def tickets(file: Path, count: int, labelled: bool) -> list[str]:
    words = {"billing": "invoice refund charge card", "outage": "server down error slow"}
    classes = [("billing", "outage")[i % 2] for i in range(count)]
    rows: list[Sequence[object]] = [("id", "text", "label")]
    for i, name in enumerate(classes):
        text = " ".join(random.choices(f"{words[name]} please my the".split(), k=12))
        rows.append((f"t{i}", text, name))
    write_rows(file, rows if labelled else (row[:-1] for row in rows))
    return classes


def grey_png(rows: list[bytes]) -> bytes:
    def chunk(data: bytes) -> bytes:
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    head = b"IHDR" + struct.pack(">IIBBBBB", len(rows[0]), len(rows), 8, 0, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(head) + chunk(pixels) + chunk(b"IEND")


def photos(folder: Path, count: int, labelled: bool) -> list[str]:
    """One half of each is bright."""
    classes = [("top", "bottom")[i % 2] for i in range(count)]
    for i, name in enumerate(classes):
        levels = [random.randrange(20) + 70 * (y // 14 == i % 2) for y in range(28)]
        file = folder / (name if labelled else "") / f"{i:07}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(grey_png([bytes([level] * 28) for level in levels]))
    return classes


def scenes(folder: Path, count: int, labelled: bool) -> list[str]:
    """Three cars that drive east, near x = 2000 and y = 700."""
    for i in range(count):
        speed = random.uniform(0.5, 1)
        rows = [
            (step / 10, f"car{car}", "OTHERS" if car else "AGENT", 2000 + speed * step, 700 + car)
            for step in range(50 if labelled else 20)
            for car in range(3)
        ]
        header = ("TIMESTAMP", "TRACK_ID", "OBJECT_TYPE", "X", "Y")
        write_rows(folder / f"{i:07}.csv", [header, *rows])
    return []


def rivers(folder: Path, count: int, labelled: bool) -> list[str]:
    """Linear reservoirs, over 1,000 days."""
    for i in range(count):
        rows: list[Sequence[object]] = [("date", "rain", "temperature", "flow")]
        flow = 0.0
        for day in range(1000):
            rain = round(max(random.gauss(0, 8), 0), 1)
            flow = round(0.7 * flow + 0.3 * rain, 3)
            date = datetime.date(2001, 1, 1) + datetime.timedelta(day)
            rows.append((date, rain, round(10 - 9 * math.cos(day / 58), 1), flow))
        write_rows(folder / f"r{i:05}.csv", rows if labelled else (row[:-1] for row in rows))
    return []


# The maker, the name of what it writes, and how many to train on.
JOBS: dict[str, tuple[Callable[[Path, int, bool], list[str]], str, int]] = {
    "gcn": (customers, "customers", 400),
    "gin": (molecules, "molecules", 200),
    "text": (tickets, "tickets.csv", 600),
    "sparse_cnn": (photos, "photos", 100),
    "trajectory": (scenes, "scenes", 16),
    "runoff": (rivers, "rivers", 6),
}
