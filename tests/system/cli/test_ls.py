"""`larder ls` lists from the index."""

import json
import os
import shutil

import pytest

from cases.stored import order_flag

ODD = "odd\x1b[2J\n\udcff"


@pytest.fixture
def data(origin):
    """Its source is gone, and the files in `late` are not cached."""
    origin.put({"b/2": b"22", "b/1": b"1", "a": b"", "c/d/e": b"3"})
    (origin.root / "link").symlink_to("c")
    origin.fill()
    origin.put({"late/x": b"4", "b/late": b"5"})
    origin.fill("--index-only")
    shutil.rmtree(origin.root)
    return origin


@pytest.mark.parametrize("flags, path, names", [
    ([], "", "a b c late link"), ([], "b/", "1 2 late"), ([], "link/d", "e"),
    (["--recursive"], "c", "d d/e"), (["--uncached"], "", "b/late late/x"),
    (["--uncached"], "c", "")])
def test_it_lists_without_the_source(data, larder, flags, path, names):
    assert larder.command("ls", *flags, f"{data.prefix}/{path}").stdout.split() == names.split()


def test_a_file_is_listed_as_it_was_given(data, larder):
    assert larder.command("ls", "served/b/1", cwd=data.prefix.parent).stdout == "served/b/1\n"


def test_json_has_each_names_kind_size_and_whether_it_is_cached(data, larder):
    found = json.loads(larder.command("ls", "--json", "--recursive", data.prefix).stdout)
    facts = {it["path"]: (it["type"], it["cached"]) for it in found}

    assert [facts[name] for name in ("b", "b/2", "b/late", "link")] == [
        ("directory", True), ("file", True), ("file", False), ("link", True)]
    assert [it["size"] for it in found if it["path"] == "b/2"] == [2]
    assert json.loads(larder.command("ls", "--json", "--uncached", data.prefix / "c").stdout) == []


@pytest.mark.parametrize("path, words", [
    ("served/none", "No such file or directory"), ("served/b/1/x", "Not a directory"),
    ("elsewhere", "lies in no dataset")])
def test_a_wrong_path_is_explained(data, larder, path, words):
    result = larder.command("ls", data.prefix.parent / path, status=1)
    assert words in result.stderr and result.stdout == ""


def test_control_characters_are_escaped_unless_names_end_in_nul(origin, larder):
    origin.put({ODD: b"1"})
    origin.fill()

    assert larder.command("ls", origin.prefix).stdout == "odd\\x1b[2J\\x0a\\xff\n"
    assert larder.command("ls", "--null", origin.prefix).stdout == f"{ODD}\0"
    assert '"odd\\u001B[2J\\n\\uFFFD"' in larder.command("ls", "--json", origin.prefix).stdout


@pytest.mark.parametrize("part", ["packs", "large"])
@pytest.mark.parametrize("harm", [os.unlink, lambda it: os.truncate(it, 100)], ids=["lost", "cut"])
def test_a_file_whose_bytes_are_gone_is_uncached(origin, larder, part, harm):
    origin.put({"packs": bytes(1000), "large": bytes(4 << 20)})
    origin.fill()
    (stored,) = larder.dataset_dir().glob(f"{part}/*")
    stored.chmod(0o600)
    harm(stored)
    assert larder.command("ls", "--uncached", origin.prefix).stdout == f"{part}\n"


def test_two_names_never_look_alike(origin, larder):
    origin.put({"a\n": b"", "a\\x0a": b"", "b\x9b": b""})
    origin.fill()
    assert larder.command("ls", origin.prefix).stdout.split() == [
        "a\\x0a", "a\\x5cx0a", "b\\xc2\\x9b"]


def test_what_is_uncached_can_be_ordered(origin, larder, tmp_path):
    origin.put({"a b": b"1", "c/d": b"2"})
    origin.fill("--index-only")
    listed = larder.command("ls", "--uncached", origin.prefix).stdout.splitlines()

    assert origin.fill(order_flag(tmp_path, listed), "--follow")["fetched_files"] == 2
