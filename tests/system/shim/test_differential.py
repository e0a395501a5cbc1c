"""Random calls on random trees give the same answers through the shim as on the real files.

tests/differential/ holds the program that makes the calls. To run other seeds, or one that failed:
DIFFERENTIAL_SEEDS=FIRST:COUNT pytest -k differential.
"""

import os

import pytest

from differential.trial import CALLS_PER_SEED, FIRST_SEED, MODES, SEED_COUNT, Mode, Trial, compare
from differential.world import paths_in
from harness.product import PROGRAMS, run


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_random_calls_give_the_same_answers_as_on_real_files(tmp_path, mode):
    compare(tmp_path, mode, range(FIRST_SEED, FIRST_SEED + SEED_COUNT))


@pytest.mark.full
@pytest.mark.parametrize("mode", MODES, ids=str)
def test_ten_million_random_calls_give_the_same_answers(tmp_path, mode):
    count = 10_000_000 // (CALLS_PER_SEED * len(MODES)) + 1
    first = 1000 * (1 + MODES.index(mode))
    compare(tmp_path, mode, range(first, first + count))


def test_two_real_copies_give_the_same_answers(tmp_path):
    compare(tmp_path, Mode(writes=True), range(FIRST_SEED, FIRST_SEED + SEED_COUNT), shim=False)


def flip_first_byte(path):
    before = path.stat()
    path.chmod(0o600)
    with open(path, "r+b") as file:
        first = file.read(1)
        file.seek(0)
        file.write(bytes(byte ^ 1 for byte in first))
    path.chmod(before.st_mode)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_wrong_byte_is_reported_with_its_seed_and_call(tmp_path):
    trial = Trial(tmp_path.resolve(), Mode(writes=True), seed=7)
    trial.prepare()
    for path in paths_in(trial.data):
        if not path.is_symlink() and path.is_file():
            flip_first_byte(path)

    difference = trial.replay(shim=False)

    assert difference.startswith("seed 7 differs at call ")
    assert "digest" in difference.rpartition("oracle: ")[2]


def test_a_mapped_dataset_differs_without_the_shim(tmp_path):
    trial = Trial(tmp_path.resolve(), Mode(mapped=True), seed=7)
    trial.prepare()

    assert "differs at call" in trial.replay(shim=False)


def test_only_the_fortified_build_calls_the_checking_entry_points():
    checking = {"__open_2", "__open64_2", "__openat_2", "__openat64_2", "__read_chk",
                "__pread_chk", "__pread64_chk", "__fread_chk", "__fgets_chk", "__readlink_chk",
                "__readlinkat_chk", "__realpath_chk", "__getcwd_chk"}

    def imports(program):
        symbols = run(["nm", "--dynamic", "--undefined-only", PROGRAMS / program]).stdout
        return {word.partition("@")[0] for word in symbols.split()}

    assert checking - imports("differential-fortified") == set()
    assert checking & imports("differential") == set()
