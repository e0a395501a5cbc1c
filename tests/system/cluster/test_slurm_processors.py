"""The wrapper's own steps get each node's processors, however the job shares them among tasks."""

import os
import re

import pytest

from harness.product import SANITIZER_RUNTIME
from harness.slurm import Cluster
from harness.slurm_host import SHARED

__test__ = not SANITIZER_RUNTIME
pytestmark = [pytest.mark.full, pytest.mark.skipif(os.geteuid() != 0, reason="Slurm needs root")]

NODES, TASKS_PER_NODE, PER_TASK = 3, 4, 2
# The rate keeps the fills running for long enough to be seen.
JOB = f"""#!/bin/bash
export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
larder-srun {SHARED}/source /data --max-rate=100K -- sh -c 'echo task has $SLURM_CPUS_PER_TASK'
"""


@pytest.mark.parametrize("recent", [False, True], ids=["machines", "recent"])
def test_the_servers_and_the_fills_have_all_of_the_jobs_processors(recent, tmp_path):
    processors = {}

    def note_steps():
        shown = cluster.head.run("scontrol", "--oneliner", "show", "step").stdout
        for count, name in re.findall(r"\bCPUs=(\d+) .*\bName=(larder-\w+)", shown):
            processors[name] = int(count)
        return job.has_ended()

    with Cluster(tmp_path, recent) as cluster:
        version = re.findall(r"\d+", cluster.head.run("srun", "--version").stdout)
        assert not recent or list(map(int, version[:2])) >= [23, 11]
        for number in range(60):
            cluster.write(f"source/{number}", bytes(30_000))
        job = cluster.submit(f"--ntasks-per-node={TASKS_PER_NODE}", f"--cpus-per-task={PER_TASK}",
                             cluster.write("job", JOB))
        cluster.wait_until(note_steps)

        assert job.wait() == 0, job.output
        assert job.output.count(f"task has {PER_TASK}\n") == NODES * TASKS_PER_NODE
    everything = NODES * TASKS_PER_NODE * PER_TASK
    assert processors == {"larder-serve": everything, "larder-fill": everything}
