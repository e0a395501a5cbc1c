"""`larder doctor` finds each fault that is really there, and gives a remedy."""

import json
import os
import shlex
import shutil

import pytest

from harness import epochs
from harness.mapped import OWN_MOUNTS, UNPRIVILEGED
from harness.origins import KINDS
from harness.product import LARDER, NOWHERE, PROGRAMS, SANITIZED, SANITIZER_RUNTIME, SHIM, run
from harness.slow_mount import slow_mount

FILES = epochs.files(3, 100)
CHECKS = {"variables", "shim", "dataset", "serving", "source", "disk", "barriers", "space",
          "io_uring", "descriptors"}


@pytest.fixture
def data(origin):
    origin.put(FILES)
    origin.fill(*[origin.listed_in("\n".join(FILES))] * origin.address.startswith("http"))
    return origin


def faults(data, env=None, wrapper=()):
    """What it finds in a job's environment: "verdict: finding; remedy", by the check."""
    result = run([*wrapper, LARDER, "doctor", "--json"], status=None,
                 env=data.larder.shim_env({**data.env, **(env or {})}))
    report = json.loads(result.stdout)
    found = [check for check in report["checks"] if check["verdict"] != "ok"]

    assert result.returncode == (report["failures"] > 0)
    assert all(check["remedy"] for check in found)
    # These are as the machine that runs the tests has them, unless a test says otherwise.
    return {check["check"]: "{verdict}: {finding}; {remedy}".format(**check) for check in found
            if wrapper or check["check"] not in ("io_uring", "descriptors", "barriers")}


def assert_only(found, check, verdict, *words):
    assert list(found) == [check] and found[check].startswith(verdict), found
    assert all(word in found[check] for word in words), found


@pytest.mark.parametrize("origin", KINDS, indirect=True)
def test_a_sound_node_passes_every_check(data, larder):
    result = larder.command("run", LARDER, "doctor", env={**data.env, **SANITIZED})

    assert {line.split()[1] for line in result.stdout.splitlines()[:-2]} >= CHECKS
    assert f"'{data.prefix}' is served" in result.stdout and result.stderr == ""
    assert faults(data) == {}


def test_an_empty_cache_is_a_failure_and_is_not_made(origin, larder):
    assert_only(faults(origin), "cache", "fail", "has no datasets", "larder fill")
    assert not larder.cache.exists()


@pytest.mark.parametrize("on_miss, verdict", [("fetch", "warn"), ("error", "fail")])
def test_missing_files_are_a_failure_where_a_miss_is(data, larder, on_miss, verdict):
    larder.command("evict", data.prefix)

    assert_only(faults(data, {"LARDER_ON_MISS": on_miss}), "dataset", verdict, "lacks 3 files")


def test_a_shim_that_is_not_preloaded_is_a_warning(data):
    assert_only(faults(data, {"LD_PRELOAD": SANITIZER_RUNTIME}), "shim", "warn", "larder run")


def test_a_shim_that_does_not_load_is_named(data, tmp_path):
    assert_only(faults(data, {"LD_PRELOAD": f"{tmp_path}/liblarder.so"}), "shim", "fail",
                f"'{tmp_path}/liblarder.so' does not load", "larder env")


def test_a_relative_path_to_the_shim_is_a_fault(data):
    found = faults(data, {"LD_PRELOAD": f"{SANITIZER_RUNTIME}:./{os.path.relpath(SHIM)}"})
    assert_only(found, "shim", "fail", "absolute path")


def test_a_disabled_shim_is_a_fault(data):
    assert_only(faults(data, {"LARDER_DISABLE": "1"}), "shim", "fail", "unset LARDER_DISABLE")


def test_a_dataset_that_cannot_be_served_is_named(data, larder):
    (larder.dataset_dir() / "index").unlink()
    assert_only(faults(data), "dataset", "fail", str(data.prefix), "verify --repair")


def test_missing_bytes_are_a_warning(data, larder):
    larder.command("evict", data.prefix)
    assert_only(faults(data), "dataset", "warn", "lacks 3 files")


@pytest.mark.parametrize("name, meant", [
    ("LARDER_CAHCE", "LARDER_CACHE"), ("LARDER_MAXSIZE", "LARDER_MAX_SIZE"),
    ("LARDER_CACHE_DIR", "LARDER_CACHE"), ("larder_log", "LARDER_LOG"),
    ("LADRER_JOBS", "LARDER_JOBS"), ("LARDER_BEARER_TOKN", "LARDER_BEARER_TOKEN")])
def test_a_mistyped_variable_gets_a_suggestion_and_its_value_is_not_shown(data, name, meant):
    found = faults(data, {name: "secret", "LADDER_HEIGHT": "3", "LARDER_SERVICE_HOST": "x"})
    assert_only(found, "variables", "fail", name, f"did you mean {meant}?")
    assert "secret" not in found["variables"]


@pytest.mark.parametrize("name", ["LARDER_MAX_SIZE", "LARDER_DISABLE"])
def test_a_bad_value_is_named(data, name):
    assert_only(faults(data, {name: "big"}), "variables", "fail", f"bad value 'big' for {name}")


@pytest.mark.parametrize("lost", ["cache", "second"])
def test_a_drive_that_is_gone_is_a_fault(data, larder, tmp_path, lost):
    larder.drives.append(tmp_path / "second")
    data.fill()
    shutil.rmtree(tmp_path / lost)
    assert faults(data)["disk"].startswith(f"fail: the drive '{tmp_path / lost}' is not there")


def test_a_jobs_own_floor_counts(data):
    assert_only(faults(data, {"LARDER_MIN_FREE": "100%"}), "space", "warn", "--min-free")


def test_a_directory_that_is_gone_is_a_fault(data):
    shutil.rmtree(data.root)
    assert_only(faults(data), "source", "fail", "No such file or directory", "mounted")


def test_an_export_that_is_not_mounted_is_a_warning(data):
    shutil.rmtree(data.root)
    data.root.mkdir()
    assert_only(faults(data), "source", "warn", "no longer has", "mounted")


@pytest.mark.parametrize("origin", ["s3"], indirect=True)
@pytest.mark.parametrize("env", [{"AWS_SECRET_ACCESS_KEY": "wrong"},
                                 {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}], ids=str)
def test_credentials_that_do_not_work_are_a_fault(data, env):
    assert_only(faults(data, env), "source", "fail", "AWS_PROFILE")


@pytest.mark.parametrize("origin", ["s3", "http"], indirect=True)
def test_a_server_that_cannot_be_reached_is_a_fault(data):
    assert_only(faults(data, {"http_proxy": NOWHERE}), "source", "fail", "check the network")


def test_a_disk_without_room_is_a_warning(origin):
    origin.put({"empty": b""})
    origin.fill("--min-free=100%")
    assert_only(faults(origin), "space", "warn", "larder gc")


def test_a_cache_that_cannot_be_written_is_a_warning(data, larder):
    larder.cache.chmod(0o500)
    assert "cannot write to" in faults(data, wrapper=UNPRIVILEGED)["space"]


def test_blocked_io_uring_is_a_warning(data):
    found = faults(data, wrapper=[PROGRAMS / "without_calls", "io_uring_setup"])
    assert found["io_uring"].startswith("warn") and "seccomp" in found["io_uring"]


@pytest.mark.parametrize("limits, remedy", [("256:1024", "ulimit -n"), ("256:256", "hard limit")])
def test_few_descriptors_are_a_warning(data, limits, remedy):
    assert remedy in faults(data, wrapper=["prlimit", f"--nofile={limits}"])["descriptors"]


def on_mount(larder, *arguments):
    """A wrapper that mounts something as the cache, in a namespace of its own."""
    larder.cache.mkdir()
    return [*OWN_MOUNTS, "sh", "-c", f'mount {shlex.join(map(str, arguments))} "$0" && exec "$@"',
            larder.cache]


def test_a_cache_in_memory_is_a_warning(origin, larder):
    assert "takes memory" in faults(origin, wrapper=on_mount(larder, "-ttmpfs", "none"))["disk"]


@pytest.mark.full
@pytest.mark.parametrize("option", ["nobarrier", "barrier=0", "barrier=1"])
def test_a_disk_without_write_barriers_is_a_fault(origin, larder, tmp_path, option):
    run(["mkfs.ext4", "-q", tmp_path / "image", "16M"])
    found = faults(origin, wrapper=on_mount(larder, f"-oloop,{option}", tmp_path / "image"))
    assert ("power cut" in found.get("barriers", "")) == (option != "barrier=1")


@pytest.mark.full
def test_a_cache_on_a_network_file_system_is_a_fault(origin, larder):
    with slow_mount(origin.root, larder.cache, 0):
        assert "fuse.sshfs, which is not known to be a local disk" in faults(origin)["disk"]
