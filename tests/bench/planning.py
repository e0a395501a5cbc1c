"""Whether two jobs run as fast as `larder plan` says that they will."""

from bench import report
from bench.workspace import Workspace
from harness.planned import Outcome, TwoJobs
from harness.product import Larder

MIB = 1 << 20
GOALS: dict[str, list[str]] = {"Default": [], "`--fair`": ["--fair"]}
COLUMNS = ("Plan", "Job", "Cached", "Rate limit", "Demand", "Planned", "Measured", "Difference")


def _cells(outcome: Outcome) -> list[str]:
    job, planned = outcome.job, outcome.planned
    rates = planned["bandwidth"], job.demand, planned["throughput"], outcome.throughput
    return [job.name, f"{outcome.cached / job.size:.0%}", *(f"{rate / MIB:.1f}" for rate in rates),
            f"**{outcome.error:+.1%}**"]


def two_jobs(space: Workspace) -> str:
    jobs = TwoJobs(space.minio, files=1200, demand=8 * MIB)
    rows: list[list[str]] = []
    for name, flags in GOALS.items():
        directory = space.new_directory()
        larder = Larder(directory / "cache")
        space.row.callback(larder.kill_agents)
        rows += [[name, *_cells(outcome)] for outcome in jobs.run(larder, directory, *flags)]
    return report.table(COLUMNS, *rows)
