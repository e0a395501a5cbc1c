"""The soak test. SOAK_SECONDS=1200 makes a long run of it, and `pytest -s` shows its figures."""

import json
import os
import sys

import pytest

from harness.conda import MINIO
from harness.mapped import OWN_MOUNTS
from harness.product import ROOT, SANITIZER_RUNTIME, run

pytestmark = pytest.mark.slow

SECONDS = float(os.environ.get("SOAK_SECONDS", 12))
# What the peak of the second half may add to that of the first. An agent remembers 512 files, and
# a short run may not get that far.
SLACK = {"reader": {"memory": 16 << 20, "descriptors": 64, "mappings": 64},
         "agent": {"memory": 32 << 20, "descriptors": 512, "mappings": 64}}


def test_readers_get_the_right_bytes_and_nothing_grows_whatever_happens_to_the_cache(tmp_path):
    if not MINIO.is_available() or run([*OWN_MOUNTS, "true"], status=None).returncode:
        pytest.skip("it needs MinIO, and a mount namespace")
    result = run([*OWN_MOUNTS, sys.executable, "-m", "soak", tmp_path, str(SECONDS)],
                 env={**os.environ, "PYTHONPATH": str(ROOT / "tests")}, timeout=SECONDS + 600)
    print(result.stdout)
    figures = json.loads(result.stdout)

    assert figures["reads"]["right"] > 10 * figures["reads"].get("ESTALE", 0)
    assert figures["disk"][1] <= figures["disk"][0] + (64 << 10)
    for part, slack in SLACK.items():
        first, second = figures[part]
        # The sanitizer holds on to what is freed.
        for kind in ["descriptors"] if SANITIZER_RUNTIME else slack:
            assert second[kind] <= first[kind] + slack[kind], (part, kind)
