"""A flag is applied or refused, a link is followed, and a setting that is dropped is named."""

import errno
import os
import subprocess

import pytest

from harness.archives import tar
from harness.faults import Fault
from harness.product import CACHE_ONLY, LARDER, NOWHERE


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The working directory, with two versions of a source and a link to the first."""
    for version in ("v1", "v2"):
        (tmp_path / version / "labels").mkdir(parents=True)
        (tmp_path / version / "f").write_text(version)
        (tmp_path / version / "labels/a").write_text("label")
    (tmp_path / "current").symlink_to("v1")
    (tmp_path / "list").write_text("f\n")
    (tmp_path / "a.tar").write_bytes(tar({"f": b"member"}))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def repoint(link, target):
    link.unlink()
    link.symlink_to(target)


def cached(larder, path):
    return larder.shimmed("cat", path, env=CACHE_ONLY).stdout


@pytest.mark.parametrize("line, words", [
    ("fill v1 --window=1G", "--window needs --follow"),
    ("fill v1 --force --no-list", "--force does not go with --no-list"),
    ("fill v1 --quiet --progress-interval=1", "--progress-interval does not go with --quiet"),
    ("fill v1 --manifest=a --manifest=b", "--manifest takes one file"),
    ("fill v1 --order=a --order=b", "--order takes one file"),
    ("env --json --plain", "--plain does not go with --json"),
    ("env --log=off --log-file=x", "--log-file does not go with --log off"),
    ("env --on-miss=error --miss-timeout=5", "--miss-timeout does not go with --on-miss error"),
    ("ls v1 --json --null", "--null does not go with --json"),
    ("verify --max-rate=1M", "--max-rate needs --source or --repair"),
])
def test_a_flag_that_another_leaves_without_effect_is_wrong_usage(larder, home, line, words):
    assert words in larder.command(*line.split(), status=2).stderr


@pytest.mark.parametrize("line, words", [
    (f"v1 --endpoint-url={NOWHERE}", "--endpoint-url: it is only for an s3:// source"),
    ("v1 --no-sign-request", "--no-sign-request: it is only for an s3:// source"),
    ("v1 --requester-pays", "--requester-pays: it is only for an s3:// source"),
    (f"s3://b/k data --endpoint-url={NOWHERE} --follow-links", "a source that is a directory"),
    ("a.tar data --follow-links", "a source that is a directory"),
    ("v1 data --manifest=list --follow-links=0", "are always followed"),
    ("v1 data --live=*", "--live: it is only for a dataset that is served in place"),
    ("v1 --live=* --immutable", "--live: with --immutable"),
    ("v1 --node=a", "--node: the dataset is in no pool"),
    ("v1 --peers=none --peer-timeout=1", "--peer-timeout: the dataset is in no pool"),
])
def test_a_flag_that_does_not_suit_the_dataset_is_refused(larder, home, line, words):
    assert words in larder.command("fill", *line.split(), status=1).stderr
    assert not larder.cache.exists()


def test_a_variable_that_does_not_suit_the_dataset_is_passed_over(larder, home):
    shell = {"LARDER_ENDPOINT_URL": NOWHERE, "LARDER_NO_SIGN_REQUEST": "1", "LARDER_LIVE": "*",
             "LARDER_NODE": "a", "LARDER_WINDOW": "1G", "LARDER_PEER_TIMEOUT": "1",
             "LARDER_JOBS": "2", "LARDER_FORCE": "1"}
    for line in ("fill v1 data --quiet", "fill data --no-list --quiet", "verify --quiet"):
        assert larder.command(*line.split(), env=shell).stderr == ""
    assert larder.command("fill", "v1", "data", "--quiet").stderr == ""


@pytest.mark.parametrize("flag", ["--include=f", "--exclude=f", "--manifest=list", "--live=f",
                                  "--follow-links", "--immutable"])
def test_what_shapes_the_listing_cannot_change_without_one(larder, home, flag):
    larder.fill("v1")
    refusal = larder.command("fill", "v1", "--no-list", flag, status=1).stderr
    assert f"cannot change {flag.partition('=')[0]} with --no-list" in refusal
    larder.fill("v1", flag, "--force")
    larder.fill("v1", "--no-list", flag)


def test_a_variable_that_would_change_the_listing_gets_a_warning(larder, home):
    larder.fill("a.tar", "data", "--index-only")
    result = larder.command("fill", "data", "--no-list", env={"LARDER_EXCLUDE": "f"})
    assert "the stored --exclude applies, and LARDER_EXCLUDE is ignored" in result.stderr
    assert cached(larder, home / "data/f") == "member"


def test_the_way_to_a_bucket_changes_without_a_listing(larder, home, store):
    store.objects = {"k/f": b"object"}
    larder.fill("s3://b/k", "data", f"--endpoint-url={store.url}")
    larder.fill("data", "--no-list", "--requester-pays")
    larder.fill("data", env={"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"})
    assert store.requests[-1].headers["x-amz-request-payer"] == "requester"


def test_a_fill_names_each_setting_that_it_drops_even_when_quiet(larder, home):
    flags = {"--include=*": "--include '*'", "--exclude=a": "--exclude 'a'",
             "--exclude=b": "--exclude 'b'", "--follow-links": "--follow-links",
             "--immutable": "--immutable", "--max-size=1G": f"--max-size '{1 << 30}'",
             "--min-free=1%": "--min-free '1%'", f"--share={os.getegid()}": "--share",
             "--manifest=list": f"--manifest '{home}/list'"}
    larder.fill("v1", "data", "--exclude=kept", *flags)
    said = larder.command("fill", "v1", "data", "--exclude=kept", "--quiet").stderr
    assert [words for words in flags.values() if f"no longer has {words}" not in said] == []
    assert len(said.splitlines()) == len(flags)


def test_so_it_does_when_a_pattern_or_the_source_is_replaced(larder, home):
    larder.fill("v1", "data", "--exclude=a")
    assert "no longer has --exclude 'a'" in larder.command("fill", "data", "--exclude=b").stderr
    assert "has --exclude 'b'" in larder.command("fill", "v2", "data", "--force").stderr


@pytest.mark.parametrize("operands", [["data"], ["current", "data"]], ids=" ".join)
def test_a_refill_follows_the_link_that_the_source_was_given_through(larder, home, operands):
    larder.fill("current", "data")
    for version in ("v2", "v1"):
        repoint(home / "current", version)
        assert larder.fill(*operands)["source"] == str(home / version)
        assert cached(larder, home / "data/f") == version


def test_until_then_misses_keep_to_the_listed_files(larder, home):
    larder.fill("current/labels/..", "data", "--index-only")
    repoint(home / "current", "v2")
    assert larder.shimmed("cat", home / "data/f").stdout == "v1"
    larder.fill("data", "--no-list")
    assert cached(larder, home / "data/f") == "v1"
    larder.command("verify", "--source", status=1)
    larder.command("verify", "--source", "--repair")
    assert cached(larder, home / "data/f") == "v2"


@pytest.mark.parametrize("target, words", [("hollow", "nothing to cache"), ("no", "No such file")])
def test_a_link_to_nothing_leaves_the_dataset_as_it_is(larder, home, target, words):
    larder.fill("current", "data")
    (home / "hollow").mkdir()
    repoint(home / "current", target)
    assert words in larder.command("fill", "data", status=1).stderr
    assert cached(larder, home / "data/f") == "v1"


def test_a_pinned_job_keeps_the_old_target(larder, home):
    larder.fill("current", "data")
    with subprocess.Popen([LARDER, "run", "--pin", "sh", "-c", "echo; read line"], text=True,
                          env=larder.shim_env(), stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        repoint(home / "current", "v2")
        assert "a job has it pinned" in larder.command("fill", "data", status=1).stderr
    assert larder.fill("data")["source"] == str(home / "v2")


def test_another_source_still_needs_force(larder, home):
    larder.fill("current", "data")
    assert "with --force" in larder.command("fill", "v2", "data", status=1).stderr


def test_in_place_the_new_target_becomes_a_dataset_with_the_same_settings(larder, home):
    larder.fill("current", "--exclude=labels/")
    repoint(home / "current", "v2")
    assert cached(larder, home / "current/f") == "v2"
    summary = larder.fill("current")
    assert (summary["prefix"], summary["files"]) == (str(home / "v2"), 1)
    assert larder.fill("v1")["source"] == str(home / "v1")


def test_a_manifest_is_read_through_its_link_too(larder, home):
    (home / "longer").write_text("f\nlabels/a\n")
    (home / "latest").symlink_to("list")
    larder.fill("v1", "data", "--manifest=latest")
    repoint(home / "latest", "longer")
    assert larder.fill("data")["files"] == 2


@pytest.mark.parametrize("line", ["fill v1 --max-size=500", "fill v1 --cache-size=1.5",
                                  "gc --idle=0 --cache-size=500"])
def test_a_limit_whose_unit_was_forgotten_is_refused_and_drops_nothing(larder, home, line):
    larder.fill("v1", "--immutable")

    assert "add a unit" in larder.command(*line.split(), status=2).stderr
    assert cached(larder, home / "v1/f") == "v1"


def test_stored_settings_that_cannot_be_read_are_not_taken_for_none(larder, home):
    larder.fill("v1", "--exclude=labels")
    definition, = larder.cache.glob("datasets/*/dataset")

    with Fault("read", errno.EIO, path=str(definition)) as fault:
        result = larder.command("fill", "v1", status=1, **fault.launch)

    assert "cannot open the dataset" in result.stderr and "Input/output error" in result.stderr
    assert larder.fill("v1")["files"] == 1
