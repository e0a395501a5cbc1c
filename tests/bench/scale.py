"""What a dataset of very many names costs, beside one with a tenth of them and one with a few."""

import shutil
import subprocess
import time
from statistics import median
from typing import Callable, Mapping, Sequence

from bench import report
from bench.reads import read
from bench.workspace import Tree, Workspace
from harness.product import LARDER, Arg
from harness.scale import Crowd

FEW = 1000
RUNS = 101


def _seconds(command: Sequence[Arg], env: Mapping[str, str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, env=env, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def _in_turn(crowds: Sequence[Crowd], measure: Callable[[Crowd], float], runs: int) -> list[float]:
    rounds = [[measure(crowd) for crowd in crowds] for _ in range(runs)]
    return [median(values) for values in zip(*rounds)]


def _stat_seconds(crowd: Crowd) -> float:
    return read(Tree(crowd.prefix, crowd.names), "stat", 10, crowd.larder.shim_env()).seconds


def of(count: int) -> Callable[[Workspace], str]:
    def figure(space: Workspace) -> str:
        directory = space.new_directory()
        space.row.callback(shutil.rmtree, directory)
        most = count // 10 if space.quick else count
        crowds = [Crowd(directory / str(size), size) for size in (FEW, most // 10, most)]
        builds = [crowd.build() for crowd in crowds]
        opens = _in_turn(crowds, lambda it: _seconds(it.first_open(), it.larder.shim_env()), RUNS)
        statuses = _in_turn(crowds, lambda it: _seconds([LARDER, "status"], it.larder.tool_env()),
                            RUNS)
        stats = _in_turn(crowds, _stat_seconds, 5)
        memories = [crowd.shim_memory() for crowd in crowds]
        return report.table(
            ["Number of names", *(f"{crowd.count:,}" for crowd in crowds)],
            ["Time to build the index (s)", *(f"{seconds:,.2f}" for seconds in builds)],
            ["Size of the index and slots (bytes for each file)",
             *(f"{crowd.bytes_a_file():,.1f}" for crowd in crowds)],
            ["Start a process, open one file and exit (ms)",
             *(f"{1e3 * seconds:.2f}" for seconds in opens)],
            ["`larder status` (ms)", *(f"{1e3 * seconds:.1f}" for seconds in statuses)],
            ["stat (µs)", *(f"{1e6 * seconds:.2f}" for seconds in stats)],
            ["The shim's private memory (KB)", *(f"{own / 1e3:,.0f}" for own, _ in memories)],
            ["The kernel's page tables for the index (KB)",
             *(f"{tables / 1e3:,.0f}" for _, tables in memories)])

    return figure
