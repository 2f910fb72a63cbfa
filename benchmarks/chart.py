"""Draws the ratios that `compare.py --json` saved.

python3 benchmarks/chart.py docs/speed.svg gpu.json cpu.json
"""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

COLOURS = {"given": "#3b6ea5", "grid": "#e08a1e", "host": "#5a9b62"}
COLOURS |= dict.fromkeys(["reused", "pinned"], COLOURS["host"])


def label(row: dict[str, Any]) -> str:
    if row["name"].startswith("tall"):
        return f"{row['label']} at {row['name'].removeprefix('tall-')}, {row['points']}"
    return f"{row['label']}, {row['points']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chart", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    options = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in options.runs]
    labels = list(dict.fromkeys(label(row) for rows in runs for row in rows))

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure = Figure(figsize=(3 + 3.2 * len(runs), 0.9 + 0.2 * len(labels)), layout="constrained")
    panels = figure.subplots(1, len(runs), sharex=True, sharey=True, squeeze=False)[0]
    for panel, rows in zip(panels, runs, strict=True):
        places = [labels.index(label(row)) for row in rows]
        colours = [COLOURS[row["points"]] for row in rows]
        bars = panel.barh(places, [row["ratio"] for row in rows], color=colours)
        panel.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=rows[0]["device"], xlabel="times as fast as the fastest peer")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(labels)), labels)
    panels[0].set_ylim(len(labels) - 0.4, -0.6)
    figure.savefig(options.chart, metadata={"Date": None})


if __name__ == "__main__":
    main()
