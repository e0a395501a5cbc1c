"""The results, as Markdown."""

import os
import platform
import re
from pathlib import Path
from statistics import median, quantiles
from typing import Sequence

from bench.pairs import Pair, Sample
from bench.rows import Row
from harness.product import run

COLUMNS = ("Work", "Beside", "Larder (µs)", "Peer (µs)", "Result", "Spread", "Target", "Met")
LEGEND = ("Times are medians, for one file or process. A result is the median over pairs of runs,\n"
          "which take turns to go first; its spread is the middle half of the pairs.")


def machine(directory: Path) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    file_system = run(["df", "--output=fstype", directory]).stdout.split()[-1]
    return (f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
            f"{memory:.0f} GiB, {file_system}, Linux {platform.release()}, "
            f"{' '.join(platform.libc_ver())}")


def heading(directory: Path) -> str:
    return "\n".join([f"Machine: {machine(directory)}.", "", LEGEND, "",
                      _line(COLUMNS), "|---" * len(COLUMNS) + "|"])


def result(row: Row, pairs: Sequence[Pair]) -> str:
    target = row.target
    low, middle, high = quantiles(map(target.measure, pairs), n=4, method="inclusive")
    return _line([row.work, row.beside, _side([pair.larder for pair in pairs]),
                  _side([pair.peer for pair in pairs]),
                  f"**{target.show(middle)}**", f"{target.show(low)} to {target.show(high)}",
                  str(target), target.verdict(middle)])


def _side(samples: Sequence[Sample]) -> str:
    seconds = median(sample.seconds for sample in samples)
    hits = [sample.hits for sample in samples if sample.hits is not None]
    return (f"{seconds * 1e6:,.{2 if seconds < 100e-6 else 0}f}"
            + (f", {median(hits):.0%} hits" if hits else ""))


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
