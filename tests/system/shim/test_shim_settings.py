"""The variables that the shim reads."""

import os

import pytest

from cases.job import Job
from cases.probes import outcome, read
from cases.trees import make_tree


@pytest.fixture
def file(larder, tmp_path):
    """A cached file of a mapped dataset."""
    larder.fill(make_tree(tmp_path / "source", {"file": b"bytes"}), tmp_path / "mapped")
    return tmp_path / "mapped/file"


@pytest.fixture
def damaged(larder, file):
    for pack in larder.dataset_dir().glob("packs/*"):
        pack.unlink()
    return file


@pytest.mark.parametrize("env", [{}, {"LARDER_LOG": "warn"}, {"LARDER_LOG": ""}], ids=str)
def test_only_warnings_are_logged_unless_more_is_asked_for(larder, file, env):
    assert larder.shimmed("cat", file, env=env).stderr == ""


def test_debug_names_each_path_on_stderr(larder, file):
    result = larder.shimmed("cat", file, file.with_name("missing"), env={"LARDER_LOG": "debug"},
                            status=1)
    logged = [line for line in result.stderr.splitlines() if not line.startswith("cat: ")]
    assert result.stdout == "bytes"
    assert all(line.startswith("larder") for line in logged)
    assert any(str(file) in line for line in logged)
    assert any(str(file.with_name("missing")) in line for line in logged)


def test_off_silences_even_a_warning(larder, damaged):
    result = larder.shimmed("cat", damaged, env={"LARDER_LOG": "off"})
    assert (result.stdout, result.stderr) == ("bytes", "")


def test_a_warning_names_the_dataset(larder, damaged):
    assert str(damaged.parent) in larder.shimmed("cat", damaged).stderr


def test_the_log_file_gets_the_lines_of_every_process_in_place_of_stderr(larder, damaged, tmp_path):
    log = tmp_path / "log"
    for _ in range(2):
        assert larder.shimmed("cat", damaged, env={"LARDER_LOG_FILE": str(log)}).stderr == ""
    assert [line[:8] for line in log.read_text().splitlines()] == ["larder: "] * 2


def test_the_log_file_takes_no_number_from_the_program_and_survives_a_sweep(larder, file, tmp_path):
    log = tmp_path / "log"
    with Job(larder, env={"LARDER_LOG": "debug", "LARDER_LOG_FILE": str(log)}) as job:
        assert [job(os.open, file, os.O_RDONLY) for _ in range(2)] == [3, 4]
        job(os.closerange, 3, 1 << 20)
        assert job(outcome, read, file.with_name("afterwards")) == "ENOENT"
    assert "afterwards" in log.read_text()


def test_a_log_file_that_cannot_be_made_stops_nothing(larder, file, tmp_path):
    env = {"LARDER_LOG": "debug", "LARDER_LOG_FILE": str(tmp_path / "missing/log")}
    assert larder.shimmed("cat", file, env=env).stdout == "bytes"


def test_a_warning_to_a_closed_stderr_stops_nothing(larder, damaged):
    assert larder.shimmed("sh", "-c", f"cat {damaged} 2>&-").stdout == "bytes"


def test_an_unknown_level_stops_nothing(larder, file):
    assert larder.shimmed("cat", file, env={"LARDER_LOG": "loud"}).stdout == "bytes"


def test_a_disabled_shim_serves_nothing(larder, file, tmp_path):
    larder.fill(tmp_path / "source")
    (tmp_path / "source/file").write_bytes(b"changed")
    with Job(larder, env={"LARDER_DISABLE": "1"}) as job:
        assert job(outcome, read, file) == "ENOENT"
        assert job(read, tmp_path / "source/file") == b"changed"
        assert job.messages() == []


@pytest.mark.parametrize("value", ["0", ""])
def test_zero_and_nothing_do_not_disable_the_shim(larder, file, value):
    assert larder.shimmed("cat", file, env={"LARDER_DISABLE": value}).stdout == "bytes"


@pytest.mark.parametrize("name", ["LOG", "DISABLE", "VERIFY", "IMMUTABLE", "ON_MISS",
                                  "MISS_TIMEOUT", "CACHE_SIZE", "MIN_FREE", "MAX_RATE", "TIMEOUT",
                                  "PEER_TIMEOUT"])
def test_a_bad_value_gets_one_warning_that_names_it_and_then_the_default(larder, file, name):
    result = larder.shimmed("cat", file, file, env={f"LARDER_{name}": "5\x1bx"})
    (warning,) = result.stderr.splitlines()

    assert result.stdout == "bytesbytes"
    assert warning.startswith(f"larder: ignoring LARDER_{name}='5") and warning.isprintable()
