"""PyTorch trains on Fashion-MNIST from the cache, once the slow mount that filled it is gone."""

import shutil
from statistics import mean
from types import SimpleNamespace

import pytest

from harness.conda import LOADERS
from harness.product import ROOT, Larder, run
from harness.slow_mount import slow_mount

pytestmark = pytest.mark.full

JOBS = ROOT / "tests/jobs"
IMAGES = 70_000
BATCHES = IMAGES // 250
PATIENCE_SECONDS = 1200


def train(directory, start_method, env=None):
    return run([LOADERS.program("python"), JOBS / "train.py", directory, start_method], env=env,
               timeout=PATIENCE_SECONDS)


@pytest.fixture(scope="module")
def fashion(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fashion")
    plain, prefix = directory / "plain", directory / "data/fashion-mnist"
    larder = Larder(directory / "cache")
    run([LOADERS.program("python"), JOBS / "write_fashion_mnist.py", plain],
        timeout=PATIENCE_SECONDS)
    with slow_mount(plain, directory / "mount", latency_ms=1) as mount:
        summary = larder.fill(mount, prefix, timeout=PATIENCE_SECONDS)
    yield SimpleNamespace(plain=plain, prefix=prefix, larder=larder, summary=summary)
    shutil.rmtree(directory)


@pytest.fixture(scope="module")
def plain_losses(fashion):
    """The batches, and so the losses, do not depend on how the workers are started."""
    losses = [float(line) for line in train(fashion.plain, "fork").stdout.split()]
    assert len(losses) == BATCHES
    assert mean(losses[-10:]) < mean(losses[:10]) / 2, "the model learned nothing"
    return losses


def test_a_fill_from_a_slow_mount_fetches_every_image(fashion):
    assert fashion.summary["files"] == fashion.summary["fetched_files"] == IMAGES


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_training_from_the_cache_gives_the_same_losses(fashion, plain_losses, start_method):
    result = train(fashion.prefix, start_method, fashion.larder.shim_env())

    assert [float(line) for line in result.stdout.split()] == plain_losses
    assert "larder:" not in result.stderr
    assert not fashion.prefix.exists()
