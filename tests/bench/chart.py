"""The main results as one picture."""

from pathlib import Path
from typing import Sequence

import matplotlib
from matplotlib.figure import Figure

from bench.report import Result

BAR, INK = "#2a7ab0", "#222222"
TICKS = (0.5, 1, 2, 5, 10, 100, 1000)


def draw(results: Sequence[Result], caption: str, path: Path) -> None:
    """The file's suffix gives its format. Each result must be a ratio."""
    figure = Figure(figsize=(8.5, 1.3 + 0.27 * len(results)), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlim=(TICKS[0], 2 * TICKS[-1]))
    for place, result in enumerate(results):
        low, middle, high = result.quartiles()
        axes.barh(place, middle - 1, left=1, height=0.65, color=BAR)
        axes.plot([low, high], [place, place], color=INK, linewidth=1)
        axes.text(1.1 * max(high, 1), place, result.measure.show(middle), va="center", size=9)
    axes.set_yticks(range(len(results)), [f"{result.work}, beside {result.beside}".replace("`", "")
                                          for result in results], size=9)
    axes.set_xticks(TICKS, [f"{tick:g}x" for tick in TICKS])
    axes.set_xlabel("Times as fast", size=9)
    axes.set_ylim(len(results) - 0.4, -0.6)
    axes.axvline(1, color=INK, linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(caption, size=8)
    # So that the text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "larder"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
