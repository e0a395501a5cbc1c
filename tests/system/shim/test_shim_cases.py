"""The named cases in tests/cases: each on a real tree, in place, immutable and mapped."""

import pytest

from cases.runner import PLACEMENTS, THEMES, Stage, cases_in


@pytest.fixture(scope="module", params=PLACEMENTS)
def stage(request, tmp_path_factory):
    return Stage(tmp_path_factory.mktemp("stage"), request.param).with_standard_tree()


@pytest.mark.parametrize("case", cases_in(*THEMES), ids=str)
def test_it_holds_that(stage, case, tmp_path):
    stage.check(case, tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("case", cases_in("concurrency"), ids=str)
def test_it_holds_under_repetition_that(stage, case, tmp_path):
    for _ in range(20):
        stage.check(case, tmp_path)
