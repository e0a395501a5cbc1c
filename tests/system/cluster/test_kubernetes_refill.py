"""larder-refill refuses what would have it wait for ever. test_kubernetes_pods.py runs it."""

import pytest

from harness.kube_control import MANIFESTS
from harness.product import plain_env, run

OPERANDS = ["mark", "source", "/prefix"]
PEERS = {"LARDER_PEERS": "localhost"}


@pytest.mark.parametrize("operands, env, complaint", [
    (OPERANDS[1:], PEERS, "expected MARK"),
    (OPERANDS, {}, "LARDER_PEERS must"),
    (OPERANDS, {**PEERS, "SETTLE_SECONDS": "0"}, "whole numbers above 0"),
    (OPERANDS, {**PEERS, "RELIST_SECONDS": "1h"}, "whole numbers above 0")])
def test_wrong_usage_is_named(tmp_path, operands, env, complaint):
    result = run([MANIFESTS / "larder-refill", *operands], env={**plain_env(), **env},
                 cwd=tmp_path, status=2)
    assert complaint in result.stderr
