"""scripts/demo, the first thing that a new user runs."""

import os
import re

import pytest

from harness.product import BUILD, ROOT, SANITIZER_RUNTIME, plain_env, run

pytestmark = pytest.mark.slow

DEMO = ROOT / "scripts/demo"


def demo_env(directory):
    """As in a user's shell: outside make, and with a build that has no sanitizer."""
    env = {name: value for name, value in plain_env().items()
           if not name.startswith("MAKE") and name != "SANITIZE"}
    build = "build" if SANITIZER_RUNTIME else os.path.relpath(BUILD, ROOT)
    return {**env, "BUILD": build, "TMPDIR": str(directory)}


def test_the_demo_prints_both_speeds_and_leaves_nothing_behind(tmp_path):
    directory = tmp_path / "a space"
    directory.mkdir()

    result = run([DEMO], env=demo_env(directory), cwd=directory, timeout=600)

    assert re.search(r"^Without Larder: +[1-9]\d* files a second$", result.stdout, re.M)
    assert re.search(r"^With Larder: +[1-9]\d* files a second \(\d+\.\d\dx\)$", result.stdout, re.M)
    assert "the bytes came from the cache" in result.stdout
    assert not list(directory.iterdir())


def test_the_demo_refuses_an_unknown_argument(tmp_path):
    result = run([DEMO, "--fast"], env=demo_env(tmp_path), status=2)

    assert result.stderr.startswith("Usage: scripts/demo")
