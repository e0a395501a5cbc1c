"""Two jobs that each read an epoch from MinIO, under the flags that `larder plan` prints."""

import json
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness import epochs
from harness.minio import KEYS, Minio
from harness.nginx import Nginx
from harness.product import ROOT, SANITIZED, Larder

FILE_SIZES = range(32 << 10, 96 << 10)
TOLERANCE = 0.15


@dataclass(frozen=True)
class Job:
    """It has a dataset to itself, of the same name."""

    name: str
    bucket: str
    sizes: dict[str, int]
    demand: int

    @classmethod
    def make(cls, minio: Minio, name: str, files: int, demand: int) -> "Job":
        drawn = random.Random(name).choices(FILE_SIZES, k=files)
        sizes = {f"{number}.{size}": size for number, size in enumerate(drawn)}
        bucket = minio.new_bucket({key: epochs.content(key, size) for key, size in sizes.items()})
        return cls(name, bucket, sizes, demand)

    @property
    def size(self) -> int:
        return sum(self.sizes.values())


@dataclass(frozen=True)
class Outcome:
    job: Job
    planned: dict[str, int]  # its cache, bandwidth and throughput
    cached: int
    fetched: int
    seconds: float

    @property
    def throughput(self) -> float:
        return self.job.size / self.seconds

    @property
    def error(self) -> float:
        return self.throughput / self.planned["throughput"] - 1


class TwoJobs:
    """There is room for half of the hungrier job's dataset, and 3/4 of the bandwidth then needed.

    So the default plan runs that job at its demand and the other at half, and a fair one runs both
    at three quarters. `demand` is the lesser, and `files` is how many that job has.
    """

    def __init__(self, minio: Minio, files: int, demand: int) -> None:
        self.minio = minio
        self.jobs = [Job.make(minio, "hungry", files * 3 // 2, 2 * demand),
                     Job.make(minio, "modest", files, demand)]
        self.supply = [f"--capacity={self.jobs[0].size // 2}", f"--bandwidth={demand * 3 // 2}"]

    def _plan(self, larder: Larder, *flags: str) -> str:
        rows = "".join(f"{job.name},{job.name},{job.size},{job.demand},{len(job.sizes)}\n"
                       for job in self.jobs)
        return larder.command("plan", "-", *self.supply, *flags,
                              input=f"job,dataset,size,demand,files\n{rows}").stdout

    def run(self, larder: Larder, directory: Path, *flags: str) -> list[Outcome]:
        """No file is read twice, so what an agent remembers is of no help."""
        plan, table = json.loads(self._plan(larder, "--json", *flags)), self._plan(larder, *flags)

        def printed(job: Job, flag: str) -> list[str]:
            (words,) = re.findall(rf"^{job.name} .* ({flag} \S+)$", table, re.M)
            return list(words.split())

        def epoch(job: Job) -> float:
            paths = [f"{directory}/{job.name}/{name}" for name in epochs.shuffled(job.sizes, 0)]
            result = json.loads(larder.command(
                "run", *printed(job, "--max-rate"), "--", sys.executable, "-S",
                ROOT / "tests/jobs/steady_epoch.py", str(job.demand), input="\n".join(paths),
                env={**KEYS, **SANITIZED, "PYTHONPATH": str(ROOT / "tests")}).stdout)
            if result["outcome"] != epochs.all_right(paths):
                raise AssertionError(f"the epoch of {job.name} gave {result}")
            return float(result["seconds"])

        with Nginx.in_front_of(self.minio, directory / "nginx") as front:
            fills = [larder.fill(f"s3://{job.bucket}", directory / job.name, "--endpoint-url",
                                 front.url, *printed(job, "--max-size"), env=KEYS)
                     for job in self.jobs]
            front.take_log()
            with ThreadPoolExecutor() as pool:
                times = list(pool.map(epoch, self.jobs))
            log = front.take_log()
        return [Outcome(job, {"cache": dataset["cache"], **share}, job.size - fill["missing_bytes"],
                        sum(row.bytes for row in log if row.uri.startswith(f"/{job.bucket}/")),
                        seconds)
                for job, dataset, share, fill, seconds
                in zip(self.jobs, plan["datasets"], plan["jobs"], fills, times)]
