import os

import pytest

from harness.product import Larder


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the heavy suites")


def pytest_collection_modifyitems(config, items):
    heavy = [] if config.getoption("full") else [i for i in items if i.get_closest_marker("full")]
    config.hook.pytest_deselected(items=heavy)
    items[:] = [item for item in items if item not in heavy]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Where everything is meant to run, a skip is a failure."""
    report = (yield).get_result()
    if report.skipped and (os.environ.get("CI") == "true" or item.config.getoption("full")):
        report.outcome = "failed"
        report.longrepr = f"skipped, under CI=true or --full: {report.longrepr}"


@pytest.fixture
def larder(tmp_path):
    return Larder(tmp_path / "cache")
