"""Two shuffled epochs of a bucket on each node of a cluster, none of which has room for it."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from harness import epochs
from harness.minio import KEYS, Minio
from harness.nginx import Nginx
from harness.product import ROOT, Larder
from harness.slurm import USER, Cluster, Job
from harness.slurm_host import SHARED

OBJECTS, OBJECT_BYTES = 3000, 32 << 10
ROOM = 0.4
ALL_RIGHT = {"right": 2 * OBJECTS}


@dataclass(frozen=True)
class Run:
    status: int
    output: str
    outcomes: dict[str, epochs.Outcome]  # by node, of those that finished
    fetches: Counter[str]  # by object, from the log of the proxy before MinIO
    fullest: float  # the largest cache on disk, as a share of the dataset

    @property
    def fetches_per_object(self) -> float:
        return sum(self.fetches.values()) / OBJECTS


def new_bucket(minio: Minio) -> str:
    return minio.new_bucket(epochs.files(OBJECTS, OBJECT_BYTES))


def _conduct(cluster: Cluster, job: Job, kills: bool) -> None:
    living = list(cluster.nodes)
    for stage in 1, 2, 3:
        job.wait_for(f"stage {stage}\n", len(living))
        if stage == 1 and kills:
            cluster.kill(living.pop())
        if stage == 2:
            # An agent remembers its last fetches, which in so short an epoch would be a cache.
            for node in living:
                node.kill_agents()
        cluster.write(f"gate.{stage}", "")


def run_epochs(minio: Minio, bucket: str, directory: Path, *flags: str, kills: bool = False) -> Run:
    """On a new cluster. With `kills`, the last node dies in the middle of the first epoch."""
    size = OBJECTS * OBJECT_BYTES
    with (Nginx.in_front_of(minio, directory / "nginx") as front,
          Cluster(directory / "cluster") as cluster):
        cluster.share(Path(epochs.__file__))
        script = cluster.write("job", '#!/bin/sh\nlarder-srun "$@"\n')
        job = cluster.submit(
            "--no-kill", script, f"s3://{bucket}", "/data", f"--cache-size={int(ROOM * size)}",
            *flags, "--", "--no-kill", "--kill-on-bad-exit=0", "--", "python3",
            cluster.share(ROOT / "tests/jobs/staged_epochs.py"), "/data", SHARED / "gate",
            env={**KEYS, "AWS_ENDPOINT_URL": cluster.reach(front)})
        _conduct(cluster, job, kills)
        status = job.wait()
        fetches = Counter(row.uri for row in front.take_log()
                          if row.method == "GET" and "?" not in row.uri)
    outcomes = {node: json.loads(outcome)
                for node, outcome in re.findall(r"^outcome (\w+) (.*)", job.output, re.M)}
    fullest = max(Larder(node.disk / f"larder-{USER}").du() for node in cluster.nodes)
    return Run(status, job.output, outcomes, fetches, fullest / size)
