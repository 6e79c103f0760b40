#!/usr/bin/env python3
"""Draws the ratios in a report of `compare.py --json` as an SVG bar chart."""

import argparse
import json
import math
from html import escape
from pathlib import Path

LABEL_WIDTH, PANEL_WIDTH, ROW_HEIGHT, TOP = 140, 330, 20, 50
TICKS = (0.5, 1, 2, 4, 8, 16)
LOWEST, HIGHEST = 0.25, 45
GAIN, LOSS = "#2a7ab9", "#c9492c"


def text(x: float, y: float, content: str, anchor: str = "middle") -> str:
    return (
        f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(content)}</text>'
    )


def panel(left: int, title: str, ratios: list[float]) -> list[str]:
    def x_of(ratio: float) -> float:
        share = math.log(max(ratio, LOWEST) / LOWEST, HIGHEST / LOWEST)
        return left + share * PANEL_WIDTH

    bottom = TOP + ROW_HEIGHT * len(ratios)
    shapes = [text(left + PANEL_WIDTH / 2, 18, title)]
    for tick in TICKS:
        colour = "#333" if tick == 1 else "#ddd"
        shapes.append(f'<path d="M{x_of(tick):.0f} {TOP}V{bottom}" stroke="{colour}"/>')
        shapes.append(text(x_of(tick), TOP - 8, f"{tick:g}"))
    for row, ratio in enumerate(ratios):
        y = TOP + ROW_HEIGHT * (row + 0.5)
        shapes.append(
            f'<path d="M{x_of(1):.0f} {y:.0f}H{x_of(ratio):.0f}" stroke-width="13" '
            f'stroke="{GAIN if ratio >= 1 else LOSS}"/>'
        )
        shapes.append(text(x_of(max(ratio, 1)) + 4, y + 4, f"{ratio:.2f}", "start"))
    return shapes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    workloads = json.loads(args.report.read_text())["workloads"]
    rows = {name: row for name, row in workloads.items() if row["status"] == "ok"}

    width, height = LABEL_WIDTH + 2 * PANEL_WIDTH, TOP + ROW_HEIGHT * len(rows) + 10
    shapes = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            'font-family="sans-serif" font-size="12">'
        ),
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for row, name in enumerate(rows):
        shapes.append(text(LABEL_WIDTH - 6, TOP + ROW_HEIGHT * row + 14, name, "end"))
    for column, kind in enumerate(("run", "compile")):
        ratios = [row[f"{kind}_speedup"] for row in rows.values()]
        title = f"Times as fast as the peer to {kind}"
        shapes += panel(LABEL_WIDTH + column * PANEL_WIDTH, title, ratios)
    args.out.write_text("\n".join([*shapes, "</svg>\n"]))


if __name__ == "__main__":
    main()
