"""A short, fixed run of each libFuzzer target. `make fuzz` gives them a real one."""

import pytest

from harness.product import ROOT, run

SEEDS = ROOT / "tests" / "fuzz" / "seeds"
RUNS = 5000

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def fuzzers():
    run(["make", "--silent", "fuzzers"], cwd=ROOT, timeout=1200)
    return ROOT / "build" / "fuzz"


@pytest.mark.parametrize("name", sorted(path.name for path in SEEDS.iterdir()))
def test_a_parser_keeps_its_promises_on_mutations_of_its_seeds(fuzzers, tmp_path, name):
    result = run([fuzzers / f"fuzz-{name}", "-seed=1", f"-runs={RUNS}", tmp_path, SEEDS / name],
                 cwd=tmp_path, timeout=600)
    assert f"Done {RUNS} runs" in result.stderr
