"""What the members of an archive become, beside what tar and unzip make of them."""

import gzip
import itertools
import os
import stat
import tarfile
import zipfile

import pytest

from harness import trees
from harness.archives import (MTIME, hard_link, member, pack, samples, symlink, tar, tar_of, under,
                              zip_of)
from harness.origins import Origin, described
from harness.product import plain_env, run

MIB = 1 << 20
UTF8 = {**plain_env(), "LC_ALL": "C.UTF-8"}
NAMES = ["with space", "caf\u00e9", "cafe\u0301", "\u1112\u1161\u11ab", "\U0001f600", "-dash",
         "d" * 90 + "/" + "f" * 90]
LONG_NAMES = ["x" * 255, "deep/" * 100 + "file"]
RAW_NAME = os.fsdecode(b"latin\xe9 one")


@pytest.fixture
def origin(larder, tmp_path):
    return Origin(larder, tmp_path)


def write_tree(root, names):
    trees.write(root, {**dict.fromkeys(names, 10), "empty": 0, "block": 512, "sub/page": 20_000,
                       "large": 4 * MIB + 1, "sub/program": 5})
    (root / "sub/program").chmod(0o750)
    (root / "hollow").mkdir(0o700)
    (root / "link").symlink_to("sub/page")
    (root / "accented link").symlink_to("cafe\u0301")
    os.link(root / "cafe\u0301", root / "hard")
    for name, offsets in {"hole": [], "hole last": [0], "holes": [8192, 295_000]}.items():
        with open(root / name, "wb") as file:
            for offset in offsets:
                file.seek(offset)
                file.write(os.urandom(5000))
            file.truncate(300_000)
    for name in trees.snapshot(root):
        os.utime(root / name, ns=(0, MTIME * 10**9 + 250_000_000), follow_symlinks=False)


def facts(tree, *, times=True):
    """A directory's size is its file system's own affair, and the root is no member."""
    return {name: (mode, times and mtime, not stat.S_ISDIR(mode) and size, content)
            for name, (mode, mtime, size, content) in tree.items() if name != "."}


def extracted_by_tar(archive, folder):
    folder.mkdir()
    run(["tar", "-xpf", archive, "-C", folder], env=UTF8)
    return trees.snapshot(folder)


@pytest.mark.parametrize("flags", [
    "--format=gnu", "--format=pax", "--format=ustar", "--format=gnu --sparse",
    "--format=pax --sparse", "--format=pax --sparse --sparse-version=0.0",
    "--format=pax --sparse --sparse-version=0.1", "--format=pax --sparse --gzip",
    "--format=gnu --gzip --label=volume"])
def test_an_archive_by_gnu_tar_is_served_as_tar_extracts_it(origin, tmp_path, flags):
    write_tree(tmp_path / "tree", [*NAMES, RAW_NAME, "new\nline", "back\\slash",
                                   *([] if "ustar" in flags else LONG_NAMES)])
    run(["tar", *flags.split(), "-cf", origin.root / "a.tar", "-C", tmp_path / "tree", "."],
        env=UTF8)
    assert origin.fill(below="/a.tar")["messages"] == ""
    assert facts(origin.cached()) == facts(extracted_by_tar(origin.root / "a.tar", tmp_path / "x"))
    assert not origin.spooled()


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT], ids=["gnu", "pax"])
def test_an_archive_by_tarfile_is_served_as_tar_extracts_it(origin, tmp_path, form):
    write_tree(tmp_path / "tree", [*NAMES, RAW_NAME, *LONG_NAMES])
    with tarfile.open(origin.root / "a.tar", "w", format=form,
                      pax_headers={"comment": "for all members"}) as archive:
        archive.add(tmp_path / "tree", ".")
    assert origin.fill(below="/a.tar")["messages"] == ""
    assert facts(origin.cached()) == facts(extracted_by_tar(origin.root / "a.tar", tmp_path / "x"))


@pytest.mark.parametrize("flags", ["-1", "-0", "-1 -fz", "-1 -fd"],
                         ids=["deflated", "stored", "zip64", "descriptors"])
def test_an_archive_by_zip_is_served_as_unzip_extracts_it(origin, tmp_path, flags):
    write_tree(tmp_path / "tree", [*NAMES, RAW_NAME, *LONG_NAMES])
    if "-fd" in flags:  # Debian 12's zip refuses to give a symbolic link a descriptor
        for link in "link", "accented link":
            (tmp_path / "tree" / link).unlink()
    run(["zip", "-qry", *flags.split(), origin.root / "a.zip", "."], cwd=tmp_path / "tree",
        env=UTF8)
    run(["unzip", "-q", origin.root / "a.zip", "-d", tmp_path / "x"], env=UTF8)
    assert origin.fill(below="/a.zip")["messages"] == ""
    cached = origin.cached()
    assert facts(cached, times=False) == facts(trees.snapshot(tmp_path / "x"), times=False)
    assert {mtime for _, mtime, *_ in facts(cached).values()} == {MTIME * 10**9}


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2,
                                    zipfile.ZIP_LZMA], ids=["stored", "deflated", "bzip2", "lzma"])
def test_an_archive_by_zipfile_keeps_its_names_and_bytes(origin, method):
    files = {**{name: name.encode() for name in NAMES + LONG_NAMES}, "empty": b"",
             **samples(2, 70_000)}
    origin.put({"a.zip": zip_of(files, method)})
    assert origin.fill(below="/a.zip")["messages"] == ""
    assert origin.contents() == described(files)


def test_a_link_in_a_zip_keeps_a_decomposed_name_and_target(origin):
    link = zipfile.ZipInfo("lie\u0301")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with zipfile.ZipFile(origin.root / "in.zip", "w") as archive:
        archive.writestr(link, "cafe\u0301")
    origin.put({"a.tar": tar({"in.zip": (origin.root / "in.zip").read_bytes()})})
    origin.fill("--unpack=*.zip", below="/a.tar")
    assert origin.contents() == {"in/lie\u0301": "cafe\u0301"}


def test_gzip_may_come_in_several_streams_and_with_padding(origin):
    files = samples(20, 9000)
    whole = tar(files)
    streams = [gzip.compress(whole[at:at + 7001]) for at in range(0, len(whole), 7001)]
    origin.put({"a.tar.gz": b"".join([*streams, gzip.compress(b""), bytes(1000)])})
    origin.fill(below="/a.tar.gz")
    assert origin.contents() == described(files)


@pytest.mark.parametrize("suffix", ["tar", "tgz"])
def test_tars_that_were_joined_give_the_members_of_them_all(origin, suffix):
    origin.put({f"a.{suffix}": pack(suffix, {"a": b"1", "b": b"2"}) + pack(suffix, {"b": b"3"})})
    origin.fill(below=f"/a.{suffix}")
    assert origin.contents() == described({"a": b"1", "b": b"3"})


@pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["tar", "tar.gz"])
def test_a_later_member_of_any_kind_replaces_an_earlier_one(origin, tmp_path, compress):
    kinds = {"file": lambda name, n: member(name, b"version %d" % n),
             "empty": lambda name, n: member(name),
             "symlink": lambda name, n: symlink(name, f"target {n}"),
             "hard": lambda name, n: hard_link(name, f"first {n}")}
    members = [member("first 1", b"one"), member("first 0", b"zero")]
    for pair in itertools.product(kinds, repeat=2):
        members += [kinds[kind](" then ".join(pair), n) for n, kind in enumerate(pair)]
    origin.put({"a.tar": compress(tar_of([*members, member("first 1", b"not in its links")]))})
    assert origin.fill(below="/a.tar")["messages"] == ""
    assert origin.contents() == {
        name: content for name, (*_, content)
        in facts(extracted_by_tar(origin.root / "a.tar", tmp_path / "x")).items()}
    assert not origin.fill(below="/a.tar")["published"]


def test_a_hard_link_has_the_bytes_of_a_file_that_is_excluded(origin):
    content = os.urandom(5 * MIB)
    origin.put({"a.tgz": gzip.compress(tar_of(
        [member("a.tmp", content), hard_link("b", "./a.tmp"), hard_link("c", "b")]), 1)})
    origin.fill("--exclude=*.tmp", below="/a.tgz")
    assert origin.contents() == described({"b": content, "c": content})


@pytest.mark.parametrize("middle", ["tar", "tgz", "zip"])
@pytest.mark.parametrize("outer", ["tar", "tgz", "zip"])
def test_archives_of_any_kind_nest_three_deep(origin, outer, middle):
    files = {**samples(3, 30_000), "empty": b""}
    inner = {f"{kind}.{kind}": pack(kind, files) for kind in ["tar", "tgz", "zip"]}
    origin.put({f"a.{outer}": pack(outer, {
        "before": b"1", f"sub/b.{middle}": pack(middle, {**inner, "beside": b"2"}),
        "after": b"3"})})
    origin.fill("--unpack=*.tar", "--unpack=*.tgz", "--unpack=*.zip")
    assert origin.contents() == described({
        "a/before": b"1", "a/sub/b/beside": b"2", "a/after": b"3", **under("a/sub/b/tar", files),
        **under("a/sub/b/tgz", files), **under("a/sub/b/zip", files)})


def test_an_archive_within_that_does_not_match_stays_a_file(origin):
    inner = zip_of({"x": b"1"})
    origin.put({"train.tar": tar({"n01.tar": tar({"1.JPEG": b"cat"}), "extra.zip": inner})})
    origin.fill("--unpack=*.tar", below="/train.tar")
    assert origin.contents() == described({"n01/1.JPEG": b"cat", "extra.zip": inner})


def test_a_directory_is_named_after_its_archive_whose_kind_its_bytes_tell(origin):
    names = {"a.b.tar": "a.b", "c.TAR.GZ": "c", "d.shard": "d", "bare": "bare", ".tar": ".tar",
             "...tar": "...tar", "sub.tar/e.zip": "sub.tar/e"}
    origin.put(dict.fromkeys(names, tar({"x/y": b"1"})))
    origin.fill(*(f"--unpack=/{name}" for name in names))
    assert origin.contents() == described({f"{folder}/x/y": b"1" for folder in names.values()})


@pytest.mark.parametrize("suffix", ["tar", "tgz", "zip"])
def test_an_archive_without_members_is_an_empty_directory(origin, suffix):
    origin.put({f"a.{suffix}": pack(suffix, {}), "file": b"1"})
    origin.fill("--unpack=a.*")
    cached = origin.cached()
    assert set(cached) == {".", "a", "file"} and stat.S_ISDIR(cached["a"][0])


def test_members_stay_readable_and_lose_their_special_bits(origin):
    origin.put({"a.tar": tar_of([member("setuid", b"1", mode=0o6755), member("shut", mode=0o200),
                                 member("dir", type=tarfile.DIRTYPE, mode=0o1200),
                                 member("old", mtime=-86400)])})
    origin.fill(below="/a.tar")
    cached = origin.cached()
    assert [stat.filemode(cached[name][0]) for name in ["setuid", "shut", "dir"]] == [
        "-rwxr-xr-x", "-rw-------", "drwx------"]
    assert cached["old"][1] == -86400 * 10**9
