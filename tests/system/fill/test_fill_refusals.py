"""What a fill refuses, and the damage that it repairs."""

import errno
import os
import shutil

import pytest

from harness import trees
from harness.faults import Fault
from harness.mapped import UNPRIVILEGED, Mapped
from harness.product import Larder

MIB = 1 << 20
HEADER_VERSION, HEADER_COMPAT, HEADER_INCOMPAT = 8, 12, 16
TRAILER_SIZE = 128


@pytest.fixture
def data(larder, tmp_path):
    data = Mapped(larder, tmp_path)
    data.write(trees.numbered(20, 1000))
    return data


@pytest.fixture
def refused(data, tmp_path):
    """Insists that a fill fails with one message, and changes nothing anywhere."""
    def check(words, *flags):
        before = trees.snapshot(tmp_path)
        result = data.try_fill(*flags, status=1)
        (message,) = result.stderr.splitlines()
        assert words in message and result.stdout == ""
        assert trees.snapshot(tmp_path) == before
    return check


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset, os.SEEK_END if offset < 0 else os.SEEK_SET)
        file.write(data)


@pytest.mark.parametrize("name, cause", [("none", "No such file"), ("data/0/0", "Not a directory")])
def test_a_source_that_is_no_directory_is_refused(data, refused, name, cause):
    data.source /= name
    refused(f"cannot open source '{data.source}': {cause}")


def test_an_unknown_kind_of_url_is_refused(data, refused):
    data.source = "nothing://bucket"
    refused("a source is a path, or starts with s3://")


def test_a_cache_that_cannot_be_made_is_refused(data, refused, tmp_path):
    (tmp_path / "closed").mkdir(0o555)
    data.larder = Larder(tmp_path / "closed/deep/cache")
    data.wrapper = UNPRIVILEGED
    refused(f"cannot write to the cache '{data.larder.cache}': Permission denied")


def test_a_read_only_cache_is_refused_and_still_served(data, refused):
    data.fill()
    for path in [data.larder.cache, *data.larder.cache.rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o222)
    data.wrapper = UNPRIVILEGED
    refused("cannot write to the cache")
    assert data.cached() == data.original()


@pytest.mark.parametrize("cache", ["cache", "cache/cache"])
def test_someones_file_in_the_way_of_the_cache_is_left_alone(data, refused, tmp_path, cache):
    trees.write(tmp_path, {cache: 100})
    refused(f"'{data.larder.cache}'")


def test_a_cache_inside_the_source_is_refused_even_through_a_link(data, refused, tmp_path):
    (tmp_path / "alias").symlink_to(data.source)
    data.larder = Larder(tmp_path / "alias/cache")
    refused(f"the cache '{data.source}/cache' is inside the source")


@pytest.mark.parametrize("prefix, words", [
    ("export/source/sub", "is inside the source"), ("export", "is inside the prefix"),
    ("cache/sub", "is inside the cache"), ("file", "a file is in the way"),
    ("file/sub", "a file is in the way")])
def test_a_prefix_in_a_bad_place_is_refused(data, refused, tmp_path, prefix, words):
    (tmp_path / "file").touch()
    data.prefix = tmp_path / prefix
    refused(words)


@pytest.mark.parametrize("name", ["short", "long" * 60], ids=["short", "long"])
@pytest.mark.parametrize("other", ["sub", ".."])
def test_a_prefix_that_overlaps_another_is_refused(data, refused, name, other):
    first = data.prefix = data.prefix / name
    data.fill()
    data.prefix /= other
    refused(f"overlaps the dataset at '{first}'")


def test_of_two_overlapping_fills_at_once_only_one_is_published(data, tmp_path):
    inner = Mapped(data.larder, tmp_path / "inner")
    inner.prefix = data.prefix / "sub"
    inner.write({"file": 1})
    with Fault("list", "hold") as fault, inner.filling(**fault.launch) as fill:
        assert fault.strikes()
        data.fill()
        fault.release()
        assert "overlaps it was added meanwhile" in fill.stderr.read()
        assert fill.wait() == 1
    assert data.cached() == data.original()


def test_another_source_for_a_prefix_needs_force(data, tmp_path):
    data.fill()
    other = Mapped(data.larder, tmp_path / "other")
    other.prefix = data.prefix
    other.write(trees.numbered(20, 1000))
    assert f"already filled from '{data.source}'" in other.try_fill(status=1).stderr
    assert data.cached() == data.original()
    other.fill("--force")
    assert other.cached() == other.original()
    assert data.larder.fill(data.prefix)["source"] == str(other.source)


def test_no_bytes_are_kept_from_another_source_however_alike_its_files_look(data):
    data.fill()
    data.source = data.source.rename(data.source.with_name("other"))
    assert data.fill("--force")["fetched_files"] == 20
    assert data.cached() == data.original()


@pytest.mark.parametrize("left, words", [(0, "nothing to cache"), (2, "from 28 names to 5")])
def test_a_source_that_looks_unmounted_needs_force(data, left, words):
    data.fill()
    before = data.original()
    shutil.rmtree(data.source / "data")
    data.write(trees.numbered(left, 10))
    assert words in data.try_fill(status=1).stderr
    assert data.cached() == before
    data.fill("--force")
    assert data.cached() == data.original()


def test_no_list_needs_an_index(data):
    assert "it has no index" in data.try_fill("--no-list", status=1).stderr
    assert data.served() == {}


@pytest.mark.parametrize("field", [HEADER_VERSION, HEADER_INCOMPAT], ids=["version", "feature"])
@pytest.mark.parametrize("pattern", ["cache", "*/*/dataset", "*/*/index", "*/*/next-pack",
                                     "*/*/slots/*", "*/*/packs/*"])
def test_an_unknown_format_is_refused_and_left_alone(data, pattern, field):
    data.fill()
    (path,) = data.larder.cache.glob(pattern)
    overwrite(path, field - TRAILER_SIZE * (path.name == "index"), b"\x80")

    def stored():
        tree = trees.snapshot(data.larder.dataset_dir())
        return {name: tree[name] for name in trees.files(tree)}

    before = stored()
    (message,) = data.try_fill(status=1).stderr.splitlines()
    assert "unknown format version" in message
    assert stored() == before


def test_an_unknown_compatible_feature_is_ignored(data):
    data.fill()
    overwrite(data.larder.dataset_dir() / "dataset", HEADER_COMPAT, b"\x80")
    assert data.fill()["fetched_files"] == 0
    assert data.cached() == data.original()


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


def garble(path):
    overwrite(path, 0, b"garbage!")


@pytest.mark.parametrize("pattern, damage", [
    *[(pattern, damage) for damage in (os.unlink, cut_short, garble)
      for pattern in ("cache", "*/*/dataset", "*/*/index", "*/*/next-pack", "*/*/slots/*",
                      "*/*/packs/*")],
    ("*/*/large/*", os.unlink), ("*/*/large/*", cut_short),
    *[(pattern, shutil.rmtree) for pattern in ("*/*/slots", "*/*/packs", "*/*/large", "leases")],
])
def test_the_next_fill_repairs_a_damaged_cache(data, pattern, damage):
    data.write({"aligned": 50_000, "large": 4 * MIB})
    data.fill()
    path = min(data.larder.cache.glob(pattern))
    path.chmod(0o700)
    damage(path)
    assert data.fill()["missing_files"] == 0
    assert data.cached() == data.original()
    assert data.fill()["messages"] == ""


def test_a_repair_fetches_only_what_was_lost(data):
    data.write({"large": 4 * MIB})
    data.fill()
    (pack,) = data.larder.cache.glob("*/*/packs/*")
    os.truncate(pack, pack.stat().st_size - 1)
    summary = data.fill()
    assert summary["fetched_files"] == 1
    assert "the cached copy of 1 file was damaged" in summary["messages"]


def test_a_rotten_index_is_replaced_even_where_directories_cannot_be_exchanged(data):
    data.fill()
    overwrite(data.larder.dataset_dir() / "index", -TRAILER_SIZE - 100, b"rot")
    with Fault("rename", errno.EINVAL, path="/datasets/") as fault:
        assert "is damaged; filling it afresh" in data.fill(**fault.launch)["messages"]
        assert fault.strikes()
    assert data.cached() == data.original()


def test_a_lost_definition_is_not_guessed(data):
    data.fill()
    cut_short(data.larder.dataset_dir() / "dataset")
    result = data.larder.command("fill", data.prefix, status=1)
    assert "give its source and prefix again" in result.stderr


def test_a_filter_that_matches_no_file_is_refused(larder, tmp_path):
    (tmp_path / "source/dir").mkdir(parents=True)
    (tmp_path / "source/dir/a.jpg").write_bytes(b"a")
    result = larder.command("fill", tmp_path / "source", "--include", "*.JPG", status=1)
    assert "do the filters match?" in result.stderr


def test_a_prefix_that_hides_files_gets_a_warning(larder, tmp_path):
    for name in "source", "prefix":
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_bytes(b"a")
    result = larder.command("fill", tmp_path / "source", tmp_path / "prefix")
    assert "jobs will see the dataset there instead of them" in result.stderr


@pytest.mark.parametrize("operands, hint", [
    (["s3:/bucket", "data"], "two slashes"), (["data"], "with that prefix (check the path)"),
    (["all.tar.xz", "data"], "nor a .tar, .tar.gz, .tgz or .zip file")])
def test_a_mistaken_source_gets_a_hint(larder, tmp_path, operands, hint):
    (tmp_path / "all.tar.xz").touch()
    assert hint in larder.command("fill", *operands, cwd=tmp_path, status=1).stderr
