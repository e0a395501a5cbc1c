"""scripts/sampler_order.py foretells what a real DataLoader reads, and a follower keeps ahead."""

import json

import pytest

from cases.stored import cached
from cases.waiting import wait_until
from harness import epochs
from harness.conda import LOADERS
from harness.minio import KEYS
from harness.nginx import Nginx
from harness.origins import Origin
from harness.product import ROOT, run

pytestmark = pytest.mark.full


def script(*args):
    return [LOADERS.program("python"), ROOT / "scripts/sampler_order.py", *args]


def loader(*args):
    return [LOADERS.program("python"), ROOT / "tests/jobs/sampled_epoch.py", *args]


@pytest.mark.parametrize("drop_last", [False, True])
def test_the_order_of_a_node_is_that_of_its_ranks_in_turn(larder, tmp_path, drop_last):
    origin, files = Origin(larder, tmp_path), epochs.files(50, 20)
    origin.put(files)
    samples = tmp_path / "samples"
    samples.write_text("".join(f"{origin.root}/{name}\r\n" for name in files) + "\r\n")

    order = run(script(samples, "--world-size=4", "--seed=7", "--epoch=3", "--rank", "1", "3",
                       *["--drop-last"] * drop_last)).stdout.splitlines()
    for turn, rank in enumerate("13"):
        read = run(loader(samples, "4", rank, "7", "3", "0", *["drop-last"] * drop_last)).stdout
        assert order[turn::2] == json.loads(read)
    assert len(order) == (24 if drop_last else 26)


def test_an_image_folder_with_odd_names_is_laid_out_as_it_will_be_read(larder, tmp_path):
    stems = ["plain", "a b", "a,size,b", 'a"b', "line\nend", "cr\rend", "é", "\udcff", " blank"]
    files = {f"{kind}/{stem}.jpg": epochs.content(f"{kind}{number}", 20)
             for kind in ["cat", "dog"] for number, stem in enumerate(stems)}
    origin = Origin(larder, tmp_path)
    origin.put(files)
    origin.fill("--index-only")

    with open(tmp_path / "order", "wb") as order, \
            larder.started("run", "--", *script(origin.prefix), env=larder.shim_env(),
                           stdout=order) as process:
        assert process.wait(120) == 0
    assert origin.fill(f"--order={order.name}")["messages"] == ""
    read = json.loads(larder.shimmed(*loader(origin.prefix, "1", "0", "0", "0", "0")).stdout)
    assert [f"{origin.prefix}/{name}" for name in cached(larder, files)] == read


def test_a_rank_outside_the_world_is_refused_in_one_line(tmp_path):
    (tmp_path / "samples").write_text("a\n")
    result = run(script(tmp_path / "samples", "--world-size=2", "--rank=2"), status=1)
    assert "rank 2" in result.stderr and "Traceback" not in result.stderr


def test_workers_mostly_hit_a_quarter_cache_in_front_of_a_distant_store(larder, minio, tmp_path):
    files, prefix, budget = epochs.files(3000, 16 << 10), tmp_path / "served", 13 << 20
    (tmp_path / "samples").write_text("".join(f"{prefix}/{name}\n" for name in files))
    order = run(script(tmp_path / "samples", "--epoch=2")).stdout
    (tmp_path / "order").write_text(order)
    first = {path.removeprefix(f"{prefix}/") for path in order.split()[:100]}

    with Nginx.in_front_of(minio, tmp_path / "nginx", latency_ms=20) as nginx:
        env = {**KEYS, "AWS_ENDPOINT_URL": nginx.url}
        larder.fill(f"s3://{minio.new_bucket(files)}", prefix, f"--max-size={budget}", env=env)
        with larder.started("fill", prefix, "--no-list", "--follow", f"--order={tmp_path}/order",
                            env=env) as follower:
            wait_until(lambda: first <= set(cached(larder, files)))
            job = larder.shimmed(*loader(tmp_path / "samples", "1", "0", "0", "2", "4"), env=env)
            assert follower.wait(60) == 0

    status = larder.status(prefix)
    assert json.loads(job.stdout) == order.split()
    assert status["hits"] + status["misses"] == len(files)
    # Without a follower it would be a quarter. The margin is for a machine that starves the store.
    assert status["hits"] > 0.7 * len(files), status
    assert larder.du() <= budget
