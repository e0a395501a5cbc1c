"""Every later build reads, whole, each cache in tests/fixtures. Those files never change."""

import ast
import json
import os
import sys

import pytest

from fixtures.make_cache import FILES, SAMPLES
from harness import trees
from harness.mapped import OWN_MOUNTS
from harness.origins import described
from harness.product import CACHE_ONLY, LARDER, ROOT, run
from harness.serve import TOKEN


@pytest.fixture(params=["cache-v1.tar.gz"])
def expected(request, tmp_path):
    """Unpacks it as the cache of `larder`."""
    run(["tar", "-xpf", ROOT / "tests/fixtures" / request.param, "--no-same-owner", "-C", tmp_path])
    (tmp_path / "cache/run/0").rename(tmp_path / f"cache/run/{os.geteuid()}")
    return json.loads((tmp_path / "expected.json").read_text())


def test_every_name_attribute_and_byte_is_served_from_it(expected, larder):
    served = {}
    for prefix, dataset in expected.items():
        result = larder.shimmed(sys.executable, "-IS", trees.__file__, prefix, env=CACHE_ONLY)
        served[prefix] = ast.literal_eval(result.stdout)
        assert served[prefix] == ast.literal_eval(dataset["tree"]), prefix

    for place in "mapped", "in-place", "site", "served", "unpacked/tar/", "unpacked/zip/":
        prefix, _, below = place.partition("/")
        files, tree = FILES if prefix == "mapped" else SAMPLES, served[f"/mnt/{prefix}"]
        assert {name: tree[below + name][-1] for name in files} == described(files)


def test_its_settings_and_counts_are_understood(expected, larder):
    status = json.loads(larder.command("status", "--json").stdout)

    assert status["cache_size"] == 1 << 30 and len(status["datasets"]) == len(expected) == 6
    for found in status["datasets"]:
        assert expected[found["prefix"]]["status"].items() <= found.items()


def test_its_checksums_hold(expected, larder):
    assert larder.command("verify").stdout.count("no damage") == len(expected)


def test_a_refill_keeps_its_files_and_its_share_of_a_pool(expected, larder, tmp_path):
    """The source's files are not there, so any fetch would fail."""
    (tmp_path / "pool-source").mkdir()
    script = 'mount --bind "$0" /mnt && "$1" fill --json --cache=/mnt/cache /mnt/pooled'
    summary = json.loads(run([*OWN_MOUNTS, "sh", "-c", script, tmp_path, LARDER],
                             env=larder.tool_env(TOKEN)).stdout)

    assert summary["share_files"] == expected["/mnt/pooled"]["status"]["cached_files"] > 0
    assert [summary[f"{kind}_files"] for kind in ("changed", "fetched", "share_missing")] == [0] * 3
