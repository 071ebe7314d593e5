"""Draws edges against time as SVG: a line for each fuzzer's median, in a band for its range."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence

# For each fuzzer and each moment, the scores of its trials.
Curves = Mapping[str, Sequence[Sequence[float]]]

# The size of one panel, and the edges of the plot within it, in pixels.
WIDTH = 290
HEIGHT = 250
LEFT = 50
RIGHT = 272
TOP = 28
BOTTOM = 205
COLOURS = ("#0b62a4", "#c4500b")


def text(x: float, y: float, words: object, anchor: str = "middle", colour: str = "#333") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def panel(title: str, moments: Sequence[int], curves: Curves) -> Iterator[str]:
    highest = max(max(curve[-1]) for curve in curves.values())
    step = 500 * math.ceil(highest / 2500)
    ceiling = step * math.ceil(highest / step)
    xs = [LEFT + (RIGHT - LEFT) * math.log(moment / moments[0], moments[-1] / moments[0]) for moment in moments]

    def height(edges: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * edges / ceiling

    def points(values: Iterator[float]) -> list[str]:
        return [f"{x:.1f},{height(value):.1f}" for x, value in zip(xs, values, strict=True)]

    yield text(LEFT, 16, f"{title}: edges", "start") + text((LEFT + RIGHT) / 2, HEIGHT - 10, "seconds")
    for x, moment in zip(xs, moments, strict=True):
        yield f'<path d="M{x:.0f} {TOP}V{BOTTOM}" stroke="#e3e3e3"/>' + text(x, BOTTOM + 16, moment)
    for edges in range(0, ceiling + 1, step):
        y = height(edges)
        yield f'<path d="M{LEFT} {y:.0f}H{RIGHT}" stroke="#e3e3e3"/>' + text(LEFT - 6, y + 4, f"{edges:,}", "end")
    for row, (name, curve) in enumerate(curves.items()):
        band = " ".join(points(map(max, curve)) + points(map(min, curve))[::-1])
        line = " ".join(points(map(statistics.median, curve)))
        yield f'<polygon points="{band}" fill="{COLOURS[row]}" opacity="0.2"/>'
        yield f'<polyline points="{line}" fill="none" stroke="{COLOURS[row]}" stroke-width="2"/>'
        yield text(RIGHT - 4, BOTTOM - 22 + 15 * row, name, "end", COLOURS[row])


def side_by_side(moments: Sequence[int], panels: Mapping[str, Curves]) -> str:
    size = f'width="{WIDTH * len(panels)}" height="{HEIGHT}"'
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">']
    lines.append(f'<rect {size} fill="#fff"/>')
    for column, (title, curves) in enumerate(panels.items()):
        lines += [f'<g transform="translate({WIDTH * column})">', *panel(title, moments, curves), "</g>"]
    return "\n".join([*lines, "</svg>\n"])
