"""What a bucket is asked for by three Slurm nodes: each for itself, in a pool, and if one dies."""

import os

from bench import report
from bench.pairs import Unavailable
from bench.workspace import Workspace
from harness.slurm_epochs import ALL_RIGHT, OBJECT_BYTES, OBJECTS, ROOM, Run, new_bucket, run_epochs

MOST_FETCHES = 1.05


def _row(name: str, run: Run, survivors: int, most_fetches: float | None = None) -> list[str]:
    if list(run.outcomes.values()) != [ALL_RIGHT] * survivors:
        raise AssertionError(f"not {survivors} nodes read every file rightly:\n{run.output}")
    figure = run.fetches_per_object
    return [name, f"{len(run.outcomes)} of 3", f"{run.fullest:.1%}", f"**{figure:.3f}**",
            *([f"at most {most_fetches}", "yes" if figure <= most_fetches else "**no**"]
              if most_fetches else ["", ""])]


def slurm(space: Workspace) -> str:
    if os.geteuid() != 0:
        raise Unavailable("Slurm needs root")
    bucket = new_bucket(space.minio)

    def run(*flags: str, kills: bool = False) -> Run:
        return run_epochs(space.minio, bucket, space.new_directory(), *flags, kills=kills)

    return report.table(
        [f"Two epochs of {OBJECTS:,} objects of {OBJECT_BYTES >> 10} KiB on each of three nodes, "
         f"with room for {ROOM:.0%}", "Nodes that read every byte right", "Fullest cache",
         "Fetches of each object", "Target", "Met"],
        _row("Without a pool", run("--no-pool"), 3),
        _row("In a pool", run(), 3, MOST_FETCHES),
        _row("One node killed in the first epoch", run(kills=True), 2))
