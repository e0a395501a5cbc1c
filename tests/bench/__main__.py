"""Runs Larder and its peers on the same data, and prints the results as a Markdown table."""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

from bench import chart, report
from bench.pairs import Unavailable, run_pairs
from bench.rows import FIGURES, MAIN_ROWS, ROWS, Figure, Row
from bench.workspace import Workspace
from harness.product import BUILD


def parse_arguments() -> argparse.Namespace:
    known: dict[str, Row | Figure] = {**ROWS, **FIGURES}
    parser = argparse.ArgumentParser(
        prog="bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="rows:\n" + "\n".join(
            f"  {name:17}{row.work}" + (f", beside {row.beside}" if isinstance(row, Row) else "")
            for name, row in known.items()))
    parser.add_argument("rows", nargs="*", metavar="ROW", help="a row to run (default: all)")
    parser.add_argument("--quick", action="store_true",
                        help="run half the pairs or a tenth of the names, and by default only the "
                             "main rows")
    parser.add_argument("--directory", type=Path, default="/var/tmp",
                        help="where to work: a local disk with 16 GB free (default: %(default)s)")
    parser.add_argument("--chart", type=Path, default=BUILD / "bench.svg",
                        help="where to draw the main rows, as SVG or PNG (default: %(default)s)")
    arguments = parser.parse_args()
    for name in arguments.rows:
        if name not in known:
            parser.error(f"no row is called '{name}' (choose from {', '.join(known)})")
    for directory in arguments.directory, arguments.chart.parent:
        if not directory.is_dir():
            parser.error(f"'{directory}' is not a directory")
    if arguments.chart.suffix not in (".svg", ".png"):
        parser.error(f"the chart '{arguments.chart}' ends in neither .svg nor .png")
    everything = [*ROWS, *(name for name, figure in FIGURES.items() if figure.by_default)]
    arguments.rows = arguments.rows or (list(MAIN_ROWS) if arguments.quick else everything)
    return arguments


def run_row(row: Row, space: Workspace) -> report.Result | None:
    try:
        with space.row:
            pairs = list(run_pairs(row.contest(space), space.quick))
    except Unavailable as why:
        print(report.not_run(row.work, row.beside, why), flush=True)
        return None
    result = report.Result(row.work, row.beside, row.measure, pairs)
    print(result, flush=True)
    if row.shows_cpu:
        print(result.of_cpu(), flush=True)
    return result


def run_figure(figure: Figure, space: Workspace) -> None:
    try:
        with space.row:
            print(f"\n{figure.make(space)}", flush=True)
    except Unavailable as why:
        print(f"\n{figure.work}: not run: {why}.", flush=True)


def main() -> None:
    arguments = parse_arguments()
    rows = [name for name in arguments.rows if name in ROWS]
    # Leaving by an exception unmounts and deletes what the rows made.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (tempfile.TemporaryDirectory(prefix="larder-bench-", dir=arguments.directory) as directory,
          Workspace(Path(directory).resolve(), arguments.quick) as space):
        machine = report.machine(space.directory)
        print(f"Machine: {machine}.", flush=True)
        if rows:
            print(f"\n{report.LEGEND}\n\n{report.table(report.COLUMNS)}", flush=True)
        drawn = [result for name in rows if (result := run_row(ROWS[name], space))
                 and name in MAIN_ROWS]
        if drawn:
            chart.draw(drawn, machine, arguments.chart)
            print(f"\nThe chart is in {arguments.chart}.")
        for name in arguments.rows:
            if name in FIGURES:
                run_figure(FIGURES[name], space)


if __name__ == "__main__":
    try:
        main()
    except (AssertionError, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit("bench: interrupted")
