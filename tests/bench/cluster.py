"""What a bucket is asked for by three Slurm nodes: each for itself, in a pool, and if one dies."""

import os

from bench import report
from bench.pairs import Unavailable
from bench.workspace import Workspace
from harness.slurm_epochs import ALL_RIGHT, Run, new_bucket, run_epochs


def _row(name: str, run: Run, survivors: int) -> list[str]:
    if list(run.outcomes.values()) != [ALL_RIGHT] * survivors:
        raise AssertionError(f"not {survivors} nodes read every file rightly:\n{run.output}")
    return [name, f"{len(run.outcomes)} of 3", f"{run.fullest:.1%}",
            f"**{run.fetches_per_object:.3f}**"]


def slurm(space: Workspace) -> str:
    if os.geteuid() != 0:
        raise Unavailable("Slurm needs root")
    bucket = new_bucket(space.minio)

    def run(*flags: str, kills: bool = False) -> Run:
        return run_epochs(space.minio, bucket, space.new_directory(), *flags, kills=kills)

    return report.table(
        ["Case", "Nodes that read every byte correctly", "Fullest cache, as a part of the dataset",
         "Fetches of each object from the source"],
        _row("Without a pool", run("--no-pool"), 3),
        _row("In a pool", run(), 3),
        _row("One node killed in the first epoch", run(kills=True), 2))
