"""How shards are fetched, kept track of and chosen."""

import gzip
import os
import tarfile

import pytest

from harness import trees
from harness.archives import member, pack, samples, tar, tar_of, tgz, under, zip_of
from harness.origins import KINDS, described

MIB = 1 << 20
UNPACK = ["--unpack=*.tar", "--unpack=*.tar.gz", "--unpack=*.zip"]

everywhere = pytest.mark.parametrize("origin", KINDS, indirect=True)
remote = pytest.mark.parametrize("origin", ["s3", "http"], indirect=True)
on_s3 = pytest.mark.parametrize("origin", ["s3"], indirect=True)


def is_site(origin):
    return origin.address.startswith("http")


def flags_for(origin, names):
    """Only a site needs to be told the names."""
    return UNPACK + ([origin.listed_in("\n".join(names))] if is_site(origin) else [])


def sizes(files):
    return {name: len(content) for name, content in files.items()}


def three_shards():
    files = samples(30, 3000)
    shards = {f"{name}.{suffix}": pack(suffix, files)
              for name, suffix in [("a", "tar"), ("sub/b", "tar.gz"), ("c", "zip")]}
    return shards, {**under("a", files), **under("sub/b", files), **under("c", files)}


def lose(origin, content):
    """Rots the cached copy of one file, for --verify to find."""
    for path in origin.larder.dataset_dir().glob("packs/*"):
        if (at := path.read_bytes().find(content)) >= 0:
            with open(path, "r+b") as file:
                file.seek(at)
                file.write(bytes(8))


@everywhere
def test_members_appear_beside_the_other_files(origin):
    shards, members = three_shards()
    origin.put({**shards, "README": b"text"})
    summary = origin.fill(*flags_for(origin, [*shards, "README"]))
    assert (summary["files"], summary["fetched_files"], summary["messages"]) == (91, 91, "")
    assert origin.contents() == described({**members, "README": b"text"})
    assert not origin.spooled()


@everywhere
@pytest.mark.parametrize("suffix", ["tar", "tar.gz", "zip"])
def test_the_members_of_a_source_that_is_an_archive_are_the_root(origin, suffix):
    files = samples(10, 1000)
    origin.put({f"a b.{suffix}": pack(suffix, files), "other": b"1"})
    below = f"/a%20b.{suffix}" if is_site(origin) else f"/a b.{suffix}"
    origin.fill(below=below)
    assert origin.contents() == described(files)
    again = origin.larder.fill(origin.prefix, env=origin.env)
    assert (again["files"], again["published"], again["fetched_files"]) == (10, False, 0)


@remote
def test_a_source_archive_that_is_not_there_is_named(origin):
    assert "/data/no.tar'" in origin.fill(below="/no.tar", status=1)["messages"]
    assert origin.cached() == {}


@remote
def test_each_shard_is_read_once_and_not_again_while_it_is_unchanged(origin):
    shards, members = three_shards()
    large = samples(3, 4 * MIB)
    shards["large.tar"] = tar(large)
    origin.put(shards)
    first = origin.fill(*flags_for(origin, shards))
    assert origin.downloads() == sizes(shards)
    second = origin.fill(*flags_for(origin, shards))
    assert origin.downloads() == {}
    assert (second["snapshot"], second["published"]) == (first["snapshot"], False)
    assert origin.contents() == described({**members, **under("large", large)})


@everywhere
def test_a_refill_reads_only_the_shards_that_are_changed_or_new(origin):
    shards, members = three_shards()
    origin.put(shards)
    origin.fill(*flags_for(origin, shards))
    fresh = samples(31, 3300, seed=1)
    news = {"a.tar": tar(fresh), "d.zip": zip_of({"new": b"1"})}
    origin.put(news)
    origin.delete("c.zip")
    summary = origin.fill(*flags_for(origin, [*news, "sub/b.tar.gz"]))
    assert [summary[f"{kind}_files"] for kind in ["added", "changed", "removed", "fetched"]] == [
        2, 30, 30, 32]
    kept = {name: content for name, content in members.items() if name.startswith("sub/")}
    assert origin.contents() == described({**kept, **under("a", fresh), "d/new": b"1"})
    assert "c" not in origin.cached() and not origin.spooled()
    if hasattr(origin, "nginx"):
        assert origin.downloads()["sub/b.tar.gz"] == len(shards["sub/b.tar.gz"])


@on_s3
@pytest.mark.parametrize("members", [
    [member("x", b"1"), member("x", b"2")],
    [member("x", b"1"), member("../y", b"2"), member("fifo", type=tarfile.FIFOTYPE)],
    [member("x", b"1"), member("y.tmp", b"2")],
], ids=["repeated", "left out", "excluded"])
def test_members_that_are_not_served_do_not_make_a_shard_count_as_changed(origin, members):
    origin.put({"a.tar": tar_of(members)})
    origin.fill(*UNPACK, "--exclude=*.tmp")
    origin.requests()
    assert not origin.fill(*UNPACK, "--exclude=*.tmp")["published"]
    assert origin.downloads() == {}


@remote
def test_a_few_lost_members_of_a_plain_tar_are_fetched_by_range(origin):
    files = samples(100, 10_000)
    shard = tar({"inner.tar": tar(files), "outer": b"the last member"})
    origin.put({"a.tar": shard})
    origin.fill(*flags_for(origin, ["a.tar"]))
    lost = [files["1/7.jpg"], files["2/50.jpg"], b"the last member"]
    for content in lost:
        lose(origin, content)
    origin.requests()
    assert origin.fill("--verify", "--no-list", *flags_for(origin, ["a.tar"]))["fetched_files"] == 3
    assert sorted(row.range for row in origin.requests()) == sorted(
        f"bytes={shard.index(content)}-{shard.index(content) + len(content) - 1}"
        for content in lost)
    assert origin.contents() == described({**under("a/inner", files), "a/outer": lost[2]})


@pytest.mark.parametrize("suffix", ["tar", "tar.gz", "zip"])
def test_a_lost_member_comes_back_from_an_archive_in_a_directory(origin, suffix):
    files = samples(50, 10_000)
    origin.put({f"a.{suffix}": pack(suffix, files)})
    origin.fill(*UNPACK)
    lose(origin, files["1/25.jpg"])
    assert origin.fill(*UNPACK, "--verify")["fetched_files"] == 1
    assert origin.contents() == described(under("a", files))
    assert not origin.spooled()


@remote
def test_shards_can_be_listed_now_and_fetched_later(origin):
    shards, members = three_shards()
    origin.put(shards)
    assert origin.fill("--index-only", *flags_for(origin, shards))["missing_files"] == 90
    assert origin.contents() == dict.fromkeys(members, trees.UNREADABLE)
    assert not origin.spooled()
    origin.requests()
    assert origin.larder.fill("--no-list", origin.prefix, env=origin.env)["fetched_files"] == 90
    assert sorted((row.method, row.bytes) for row in origin.requests()) == sorted(
        ("GET", size) for size in sizes(shards).values())
    assert origin.contents() == described(members)


def test_without_unpack_a_shard_is_just_a_file(origin):
    shards, members = three_shards()
    origin.put(shards)
    origin.fill()
    assert origin.contents() == described(shards)
    origin.fill(*UNPACK)
    assert origin.contents() == described(members)
    origin.fill("--force")
    assert origin.contents() == described(shards)


def test_include_chooses_archives_and_exclude_applies_to_members_too(origin):
    files = {"x.jpg": b"1", "x.json": b"2", "tmp/y.jpg": b"3"}
    origin.put({f"{name}.tar": tgz(files) for name in ["train-0", "train-1", "train-2", "val"]})
    flags = [*UNPACK, "--include=train-*", "--exclude=train-1.tar", "--exclude=train-2/"]
    origin.fill(*flags, "--exclude=*.json", "--exclude=tmp/")
    assert set(origin.cached()) == {".", "train-0", "train-0/x.jpg"}
    origin.fill(*flags)
    assert origin.contents() == described(under("train-0", files))


def test_include_chooses_members_when_the_source_is_an_archive(origin):
    origin.put({"a.tar": tar({"x.jpg": b"1", "x.json": b"2",
                              "in.tar": tgz({"y.json": b"3", "y.jpg": b"4"})})})
    origin.fill(*UNPACK, "--include=*.jpg", below="/a.tar")
    assert origin.contents() == described({"x.jpg": b"1", "in/y.jpg": b"4"})


def test_a_shard_shares_its_directory_and_a_name_that_it_lost_comes_back(origin):
    origin.put({"a.tar": tar({"x": b"tar", "dir": b"tar", "mine": b"1"}), "a/dir/y": b"2",
                "a/x": b"plain", "b.tar": tar({"z": b"3"}), "b": b"in the way"})
    summary = origin.fill(*UNPACK)
    assert sorted(summary["messages"].splitlines()) == [
        f"larder: leaving out '{origin.address}/{name}': {reason}" for name, reason in [
            ("a/dir", "a directory has the same name"),
            ("a/x", "another file has the same name, and that one is kept"),
            ("b", "a directory has the same name")]]
    kept = {"a/x": b"tar", "a/mine": b"1", "b/z": b"3"}
    assert origin.contents() == described({**kept, "a/dir/y": b"2"})
    origin.delete("a/dir/y")
    os.rmdir(origin.root / "a/dir")
    origin.fill(*UNPACK)
    assert origin.contents() == described({**kept, "a/dir": b"tar"})


@pytest.mark.parametrize("gone, kept", [("a.tar", "a.tar.gz"), ("a.tar.gz", "a.tar")])
def test_of_two_shards_with_one_name_either_outlasts_the_other(origin, gone, kept):
    def shard(name):
        return tar_of([member("x", name.encode())])

    origin.put({"a.tar": shard("a.tar"), "a.tar.gz": gzip.compress(shard("a.tar.gz"))})
    assert origin.fill(*UNPACK)["skipped_files"] == 1
    assert not origin.fill(*UNPACK)["published"]
    origin.delete(gone)
    assert origin.fill(*UNPACK)["messages"] == ""
    assert origin.contents() == described({"a/x": kept.encode()})


def test_an_archive_cannot_be_unpacked_in_place(origin):
    origin.put({"a.tar": tar({"x": b"1"})})
    for operands in [origin.root, *UNPACK], [origin.root / "a.tar"]:
        assert "in place (add a PREFIX" in origin.larder.command("fill", *operands, status=1).stderr


@remote
def test_a_new_filter_reads_only_the_shards_whose_members_it_changes(origin):
    shards, files = three_shards()
    origin.put(shards)
    flags = flags_for(origin, shards)
    origin.fill(*flags)
    origin.downloads()
    assert origin.fill(*flags, "--exclude=nothing", "--index-only")["missing_files"] == 0
    assert origin.downloads() == {}

    victim = min(name for name in files if name.startswith("sub/b/"))
    for more, wanted in [([f"--exclude=/{victim}"], set(files) - {victim}), ([], set(files))]:
        assert origin.fill(*flags, *more)["changed_files"] == 0
        assert list(origin.downloads()) == ["sub/b.tar.gz"]
        assert origin.contents() == described({name: files[name] for name in wanted})
        assert not origin.fill(*flags, *more)["published"] and origin.downloads() == {}


def test_excluding_an_archive_within_a_compressed_one_keeps_the_others_right(origin):
    inner = {name: {f"{name}{n}": f"{name}{n}".encode() for n in range(3)} for name in "xy"}
    origin.put({"all.tar.gz": pack("tar.gz", {f"{name}.tar": pack("tar", files)
                                              for name, files in inner.items()})})
    origin.fill(*UNPACK, "--index-only")
    origin.fill(*UNPACK, "--exclude=x.tar", "--force")
    assert origin.contents() == described(under("all/y", inner["y"]))
    origin.fill(*UNPACK)
    assert origin.contents() == described({**under("all/x", inner["x"]),
                                           **under("all/y", inner["y"])})


def test_a_pattern_that_matches_no_archive_gets_a_warning(origin):
    origin.put({"a.tar": pack("tar", {"x": b"x"})})
    assert "--unpack matches no file" in origin.fill("--unpack=*.{tar,zip}")["messages"]
