"""Larder on aarch64, with pages of 4 KiB and of 64 KiB, under qemu-user."""

import os
import sys

import pytest

from harness import trees
from harness.arm import ARM_BUILD, LARGE_PAGES, SMALL_PAGES, cross_build, preload_for_both
from harness.product import ROOT, SANITIZER_RUNTIME, run

__test__ = not SANITIZER_RUNTIME
pytestmark = [pytest.mark.full, pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")]

SUITES = ["shim/test_shim_cases.py::test_it_holds_that", "shim/test_shim_writes.py",
          "shim/test_differential.py::test_random_calls_give_the_same_answers_as_on_real_files"]
# Parts of the names of cases that the emulator cannot run, and why.
BEYOND_ANY_EMULATOR = {
    "x86_64": "they are another processor's",
    "spawn_action": "it makes vfork a fork, so posix_spawn returns before the child has acted",
    "errno_is_untouched": "the first malloc sets errno under it",
    "only_a_regular_file": "it drops the upper half of openat2's flags",
}
BEYOND_THE_OLD_EMULATOR = {
    "openat2": "it lacks that call",
    "every_alias_of_pread": "it lacks preadv2",
    "every_form_of_exec": "it lacks execveat",
    **dict.fromkeys(
        ["a_mapping_longer", "no_page_to_touch", "at_any_page", "a_fixed_mapping", "dropped_pages",
         "a_mapping_that_grows", "other_memory_can_grow", "a_path_descriptor_names"],
        "its large pages are made of small ones, with anonymous memory past a file's end"),
}
BEYOND = {SMALL_PAGES: BEYOND_ANY_EMULATOR,
          LARGE_PAGES: {**BEYOND_ANY_EMULATOR, **BEYOND_THE_OLD_EMULATOR}}


@pytest.fixture(scope="module", autouse=True)
def built():
    cross_build()


@pytest.mark.parametrize("emulator", [SMALL_PAGES, LARGE_PAGES], ids=["4k", "64k"])
def test_the_shims_cases_and_the_differential_test_pass(emulator, tmp_path):
    env = {**os.environ, "LARDER_TEST_BUILD": str(ARM_BUILD), "DIFFERENTIAL_EMULATED": "1",
           "LARDER_TEST_PRELOAD": preload_for_both(tmp_path)}
    run([*emulator.wrapper(), sys.executable, "-m", "pytest", "--quiet", "--tb=short", "-rf",
         f"--basetemp={tmp_path}/tests", "-k", f"not ({' or '.join(BEYOND[emulator])})",
         *(f"tests/system/{suite}" for suite in SUITES)], env=env, cwd=ROOT, timeout=3600)


@pytest.mark.parametrize("size, count, alignment", [
    (20_000, 500, 16), (65_537, 100, 16), (110_000, 100, 16), (700_000, 10, 16),
    (20 * 65536 + 1, 4, 65536)])
def test_with_pages_of_64_kib_padding_is_under_a_tenth(larder, tmp_path, size, count, alignment):
    source, prefix = tmp_path / "source", tmp_path / "served"
    trees.write(source, trees.numbered(count, size))
    run([*LARGE_PAGES.wrapper(), ARM_BUILD / "larder", "fill", source, prefix],
        env=larder.tool_env())

    packs = list((larder.dataset_dir() / "packs").iterdir())
    assert size * count <= sum(pack.stat().st_size for pack in packs) < 1.1 * size * count
    assert {int.from_bytes(pack.read_bytes()[44:48], "little") for pack in packs} == {alignment}
    # This machine's own build reads what the other wrote.
    assert "no damage" in larder.command("verify").stdout
