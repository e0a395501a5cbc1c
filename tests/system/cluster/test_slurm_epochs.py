"""Three Slurm nodes hold between them a bucket that none has room for, and read it once."""

import os

import pytest

from harness.product import SANITIZER_RUNTIME
from harness.slurm_epochs import ALL_RIGHT, OBJECTS, ROOM, new_bucket, run_epochs

__test__ = not SANITIZER_RUNTIME

pytestmark = [pytest.mark.full, pytest.mark.skipif(os.geteuid() != 0, reason="Slurm needs root")]

# A fill gives up a request that lags and asks again. Hundreds in flight would make many lag, on a
# machine that is also running other tests. The benchmark lets the fills tune themselves.
FEW_REQUESTS = "--jobs=4"


@pytest.fixture(scope="module")
def bucket(minio):
    return new_bucket(minio)


def test_two_epochs_on_three_nodes_fetch_each_object_about_once(minio, bucket, tmp_path):
    run = run_epochs(minio, bucket, tmp_path, FEW_REQUESTS)

    assert run.status == 0, run.output
    assert run.outcomes == {"node1": ALL_RIGHT, "node2": ALL_RIGHT, "node3": ALL_RIGHT}
    assert run.fullest <= ROOM
    assert len(run.fetches) == OBJECTS and run.fetches_per_object <= 1.05


def test_when_a_node_dies_the_others_finish_and_still_serve_each_other(minio, bucket, tmp_path):
    run = run_epochs(minio, bucket, tmp_path, FEW_REQUESTS, kills=True)
    fetched_again = sum(count > 1 for count in run.fetches.values())

    assert run.outcomes == {"node1": ALL_RIGHT, "node2": ALL_RIGHT}, run.output
    assert run.fullest <= ROOM
    assert 0.25 < fetched_again / OBJECTS < 0.4, "only the dead node's third is fetched again"
