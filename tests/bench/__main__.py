"""Runs Larder and its peers on the same data, and prints the results as a Markdown table."""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

from bench import report
from bench.pairs import run_pairs
from bench.rows import ROWS
from bench.workspace import Workspace


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="rows:\n" + "\n".join(f"  {name:12}{row.work}" for name, row in ROWS.items()))
    parser.add_argument("rows", nargs="*", metavar="ROW", default=list(ROWS),
                        help="a row to run (default: all of them)")
    parser.add_argument("--directory", type=Path, default="/var/tmp",
                        help="where to work: a local disk with 12 GB free (default: %(default)s)")
    arguments = parser.parse_args()
    for name in arguments.rows:
        if name not in ROWS:
            parser.error(f"no row is called '{name}' (choose from {', '.join(ROWS)})")
    if not arguments.directory.is_dir():
        parser.error(f"'{arguments.directory}' is not a directory")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    # Leaving by an exception unmounts and deletes what the rows made.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (tempfile.TemporaryDirectory(prefix="larder-bench-", dir=arguments.directory) as directory,
          Workspace(Path(directory).resolve()) as space):
        print(report.heading(space.directory), flush=True)
        for name in arguments.rows:
            row = ROWS[name]
            print(report.result(row, list(run_pairs(row.contest(space)))), flush=True)


if __name__ == "__main__":
    try:
        main()
    except (AssertionError, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit("bench: interrupted")
