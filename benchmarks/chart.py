"""Draws the README's chart from docs/benchmarks.md: python benchmarks/chart.py."""

import re
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
ROWS = {  # the start of a row, whose first occurrence is drawn, and its label
    "`train` to a model file": "train a 5-gram model\nKenLM",
    "ARPA to a model file": "load ARPA\nKenLM",
    "`score_batch`, two threads": "score, two threads\nKenLM's Python module",
    "`score_batch`, one thread": "score, one thread\nKenLM's Python module",
    "`filter`,": "filter JSONL\nSentencePiece + KenLM",
    "training, whole process": "train BPE\ngigatoken",
}


def main():
    text = (DOCS / "benchmarks.md").read_text("utf-8")
    ratios = [re.search(rf"\| {re.escape(row)}.*\| ([\d.]+)x faster", text)[1] for row in ROWS]
    mpl.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "speed"})
    figure = Figure((7.5, 3.4), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(ROWS.values()), list(map(float, ratios)), 0.6, color="#17607d")
    axes.bar_label(bars, [f"{ratio}x" for ratio in ratios], padding=4)
    axes.axvline(1, color="#ff7a29")
    axes.set_title("Times as fast as the peer, which is the orange line", loc="left")
    axes.invert_yaxis()
    axes.margins(x=0.08)
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
