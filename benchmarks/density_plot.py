"""Draws speed-up against density as SVG, from the JSON that the density benchmarks print."""

import argparse
import json
import math
from pathlib import Path

WIDTH, HEIGHT = 640, 380
LEFT, RIGHT, TOP, BOTTOM = 60, 110, 20, 50
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")
LEAST_SPEED = 0.8

Curves = dict[str, list[tuple[int, float]]]


def read_curves(results: Path) -> Curves:
    curves: Curves = {}
    for row in json.loads(results.read_text())["benchmarks"]:
        _, model, density, *_ = row["name"].split("/")
        curves.setdefault(model, []).append((int(density[1:]), row["speed_over_dense"]))
    return curves


def label(x: float, y: float, text: str, anchor: str, colour: str = "#333") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{text}</text>'


def draw(curves: Curves) -> str:
    """Both axes are logarithmic, and density falls to the right."""
    most = 1.1 * max(speed for curve in curves.values() for _, speed in curve)
    floor, edge = HEIGHT - BOTTOM, WIDTH - RIGHT

    def x_of(percent: float) -> float:
        return LEFT + (edge - LEFT) * math.log(100 / percent, 100)

    def y_of(speed: float) -> float:
        return floor - (floor - TOP) * math.log(speed / LEAST_SPEED, most / LEAST_SPEED)

    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>']
    for percent in (100, 50, 30, 20, 10, 5, 2, 1):
        parts.append(f'<path d="M{x_of(percent):.0f} {TOP}V{floor}" stroke="#e4e4e4"/>')
        parts.append(label(x_of(percent), floor + 18, f"{percent} %", "middle"))
    for speed in (each for each in (1, 2, 3, 5, 10, 20) if each < most):
        stroke = "#888" if speed == 1 else "#e4e4e4"
        parts.append(f'<path d="M{LEFT} {y_of(speed):.0f}H{edge}" stroke="{stroke}"/>')
        parts.append(label(LEFT - 8, y_of(speed) + 4, f"{speed}&#215;", "end"))
    parts.append(label((LEFT + edge) / 2, HEIGHT - 8, "weights kept", "middle"))
    parts.append(label(LEFT + 8, TOP + 14, "speed over the dense model", "start"))
    fastest_first = sorted(curves.items(), key=lambda item: -item[1][-1][1])
    name_y = 0.0
    for (model, curve), colour in zip(fastest_first, COLOURS, strict=True):
        points = " ".join(f"{x_of(percent):.1f},{y_of(speed):.1f}" for percent, speed in curve)
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
        name_y = max(name_y + 15, y_of(curve[-1][1]) + 4)  # Clear of the name above.
        parts.append(label(edge + 8, name_y, model, "start", colour))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="13">'
    )
    return "\n".join([opening, *parts, "</svg>"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="from bench_steps --benchmark_filter=^density")
    print(draw(read_curves(parser.parse_args().results)))
