"""What a fill takes from a manifest, and what it asks each kind of source."""

import hashlib
import os
import stat

import pytest

from harness import trees
from harness.archives import tar
from harness.origins import KINDS, described, origin_for

FILES = {"a.txt": b"first", "sub/b c+%41#?.txt": b"second", "sub/deep/caf\u00e9": b"3" * 20_000,
         "empty": b""}
LIST = "".join(f"{name}\n" for name in FILES)
MTIME = 1_709_294_400

everywhere = pytest.mark.parametrize("origin", KINDS, indirect=True)
remote = pytest.mark.parametrize("origin", ["s3", "http"], indirect=True)


@pytest.fixture
def origin(request, larder, tmp_path):
    with origin_for(request, larder, tmp_path) as made:
        made.put({**FILES, "sub/unlisted": b"not wanted"})
        yield made


def table(files, mtime=MTIME):
    return "path,size,mtime\n" + "".join(f"{name},{len(content)},{mtime}\n"
                                         for name, content in files.items())


def changes(summary):
    return tuple(summary[f"{kind}_files"] for kind in ("added", "changed", "removed", "fetched"))


@everywhere
@pytest.mark.parametrize("text", [LIST, table(FILES)], ids=["list", "table"])
def test_a_manifest_names_the_files_to_take(origin, text):
    summary = origin.fill(origin.listed_in(text))
    assert (summary["files"], summary["messages"]) == (4, "")
    assert origin.contents() == described(FILES)
    assert not origin.larder.fill(origin.prefix, env=origin.env)["published"]


@remote
def test_with_sizes_the_index_asks_only_about_empty_files_and_each_file_takes_one_request(origin):
    flag = origin.listed_in(table(FILES) + "hollow/,,\n")
    origin.fill(flag, "--index-only")
    (request,) = origin.requests()
    assert request.method == "HEAD" and request.uri.endswith("/empty")
    cached = origin.cached()
    assert {name: cached[name][:3] for name in trees.files(cached) - {"empty"}} == {
        name: (stat.S_IFREG | 0o644, MTIME * 10**9, len(content))
        for name, content in FILES.items() if content}
    assert cached["empty"][2] == 0
    assert stat.S_ISDIR(cached["hollow"][0])
    origin.fill(flag)
    assert sorted((row.method, row.bytes) for row in origin.requests()) == [
        ("GET", 5), ("GET", 6), ("GET", 20_000), ("HEAD", 0)]
    origin.fill(flag)
    (request,) = origin.requests()
    assert request.method == "HEAD" and FILES[request.uri.partition("/data/")[2]] == b""


def test_with_sizes_a_directory_is_not_looked_into_for_the_index(origin):
    summary = origin.fill(origin.listed_in(table({"no/such": b"123"})), "--index-only")
    assert (summary["files"], summary["bytes"], summary["messages"]) == (1, 3, "")


@remote
def test_without_sizes_each_fill_asks_about_each_file_once(origin):
    origin.fill(origin.listed_in(LIST))
    origin.requests()
    origin.fill(origin.listed_in(LIST))
    assert [row.method for row in origin.requests()] == ["HEAD"] * len(FILES)


@everywhere
def test_a_refill_follows_the_source_and_the_manifest(origin):
    origin.fill(origin.listed_in(LIST))
    origin.put({"a.txt": b"another first"})
    origin.listed_in(LIST.replace("empty", "sub/unlisted"))
    assert changes(origin.larder.fill(origin.prefix, env=origin.env)) == (1, 1, 1, 2)
    wanted = {**FILES, "a.txt": b"another first", "sub/unlisted": b"not wanted"}
    del wanted["empty"]
    assert origin.contents() == described(wanted)


@everywhere
def test_with_sizes_the_manifest_alone_says_what_has_changed(origin):
    origin.fill(origin.listed_in(table({"a.txt": b"first"})))
    origin.put({"a.txt": b"FIRST"})
    assert changes(origin.fill(origin.listed_in(table({"a.txt": b"FIRST"})))) == (0, 0, 0, 0)
    later = origin.listed_in(table({"a.txt": b"FIRST"}, MTIME + 1))
    assert changes(origin.fill(later)) == (0, 1, 0, 1)
    assert origin.contents() == described({"a.txt": b"FIRST"})


@everywhere
def test_a_file_without_a_size_that_is_not_there_is_named_and_left_out(origin):
    summary = origin.fill(origin.listed_in(LIST + "sub/absent\n"), status=1)
    (message,) = summary["messages"].splitlines()
    assert message.startswith(f"larder: cannot find '{origin.address}/sub/absent': ")
    assert summary["failed_files"] == 1
    assert origin.contents() == described(FILES)


@everywhere
def test_a_file_that_is_missing_or_has_another_size_is_named_and_never_served(origin):
    wrong = {"a.txt": b"firs", "sub/unlisted": b"not wanted!", "absent": b"1"}
    summary = origin.fill(origin.listed_in(table({**FILES, **wrong})), status=1)
    assert summary["failed_files"] == 3
    for name in wrong:
        assert summary["messages"].count(f"cannot fetch '{origin.address}/{name}': ") == 1
    assert origin.contents() == {**described(FILES), **dict.fromkeys(wrong, trees.UNREADABLE)}


@pytest.mark.parametrize("origin", ["s3"], indirect=True)
def test_a_fetch_checks_the_etag_that_the_manifest_gives(origin):
    etag = hashlib.md5(b"first").hexdigest()
    flag = origin.listed_in(f'path,size,etag\na.txt,5,"""{etag}"""\nsub/unlisted,10,{etag}\n')
    assert "/sub/unlisted': " in origin.fill(flag, status=1)["messages"]
    assert origin.contents() == {**described({"a.txt": b"first"}), "sub/unlisted": trees.UNREADABLE}


@remote
def test_a_bad_line_is_named_before_any_request_and_the_dataset_stays(origin):
    origin.fill(origin.listed_in(LIST))
    origin.requests()
    assert origin.fill(origin.listed_in(LIST + "\n../up\n"), status=1)["messages"] == (
        f"larder: cannot read the manifest '{origin.manifest}': "
        "line 6: its path has a '.' or '..' in it\n")
    assert origin.requests() == []
    assert origin.contents() == described(FILES)


@everywhere
def test_a_path_may_start_with_the_address_of_the_source(origin):
    escaped = "sub/b%20c+%2541%23%3F.txt"
    name = escaped if origin.address.startswith("http") else "sub/b c+%41#?.txt"
    origin.fill(origin.listed_in(f"{origin.address}\n{origin.address}/{name}\n./a.txt\n"))
    assert origin.contents() == described({"a.txt": b"first", "sub/b c+%41#?.txt": b"second"})


@everywhere
@pytest.mark.parametrize("text", [LIST, table(FILES)], ids=["list", "table"])
def test_a_line_that_is_repeated_counts_once(origin, text):
    summary = origin.fill(origin.listed_in(text * 2))
    assert (summary["files"], summary["fetched_files"], summary["messages"]) == (4, 3, "")


def test_lines_that_contradict_each_other_are_reported(origin):
    text = table(FILES) + f"a.txt,5,{MTIME + 1}\nsub,4096,\n"
    assert sorted(origin.fill(origin.listed_in(text))["messages"].splitlines()) == [
        f"larder: leaving out '{origin.address}/a.txt': "
        "another file has the same name, and that one is kept",
        f"larder: leaving out '{origin.address}/sub': a directory has the same name"]
    assert origin.contents() == described(FILES)


@remote
def test_a_line_that_the_filters_drop_costs_no_request(origin):
    origin.fill(origin.listed_in(LIST + "sub/tmp/absent\n"), "--include=sub/", "--exclude=*.txt",
                "--exclude=tmp/")
    assert [row.method for row in origin.requests()] == ["HEAD", "GET"]
    assert set(origin.cached()) == {".", "sub", "sub/deep", "sub/deep/caf\u00e9"}


@everywhere
def test_an_archive_is_asked_about_even_if_it_has_a_size(origin):
    origin.put({"s.tar": tar({"x": b"old"})})
    flags = [origin.listed_in(table({"s.tar": tar({"x": b"old"})})), "--unpack=*.tar"]
    origin.fill(*flags)
    origin.put({"s.tar": tar({"x": b"new"})})
    if (origin.root / "s.tar").exists():
        os.utime(origin.root / "s.tar", (MTIME, MTIME))  # nginx's ETag has only whole seconds
    origin.fill(*flags)
    assert origin.contents() == described({"s/x": b"new"})


def test_in_a_directory_files_keep_their_attributes_and_links_are_followed(origin):
    (origin.root / "a.txt").chmod(0o640)
    (origin.root / "link").symlink_to("a.txt")
    os.mkfifo(origin.root / "fifo")
    summary = origin.fill(origin.listed_in(".\n./a.txt\n./link\n./fifo\n./sub\n"))
    assert "/fifo': it is a device, a FIFO or a socket" in summary["messages"]
    original, cached = trees.snapshot(origin.root), origin.cached()
    assert set(cached) == {".", "a.txt", "link", "sub"}
    assert cached["a.txt"] == cached["link"] == original["a.txt"]
    assert cached["sub"] == original["sub"]


@pytest.mark.parametrize("text", [LIST, table(FILES)], ids=["list", "table"])
def test_in_place_the_named_files_are_cached_and_the_rest_still_show(origin, text):
    origin.prefix = origin.root
    assert origin.fill(origin.listed_in(text))["fetched_files"] == 3
    original = trees.snapshot(origin.root)
    assert origin.served() == original
    (origin.root / "a.txt").write_bytes(b"FIRST")
    unchecked = {"LARDER_IMMUTABLE": "1"}
    assert origin.larder.shimmed("cat", origin.root / "a.txt", env=unchecked).stdout == "first"
    assert changes(origin.fill(origin.listed_in(text))) == (0, 1, 0, 1)
    assert origin.served() == trees.snapshot(origin.root)


@pytest.mark.parametrize("text", ["", "path,size\n"], ids=["empty", "a header alone"])
def test_a_manifest_without_rows_is_refused(origin, text):
    assert "nothing to cache" in origin.fill(origin.listed_in(text), status=1)["messages"]


def test_a_manifest_must_be_a_local_file_that_is_still_there(origin):
    for given, reason in [(origin.root, "it must be a regular file"),
                          (origin.root / "absent", "No such file"),
                          ("http://127.0.0.1:1/list", "download it first")]:
        assert reason in origin.fill("--manifest", given, status=1)["messages"]
    origin.fill(origin.listed_in(LIST))
    origin.manifest.unlink()
    assert f"cannot read the manifest '{origin.manifest}': No such file" in origin.larder.command(
        "fill", origin.prefix, status=1).stderr
    assert origin.contents() == described(FILES)


@pytest.mark.parametrize("origin", KINDS, indirect=True)
def test_a_size_of_zero_is_not_taken_on_trust(origin):
    origin.put({"full": b"bytes", "empty": b""})
    result = origin.fill(origin.listed_in("path,size\nfull,0\nempty,0\nabsent,0\n"), status=1)
    assert "absent'" in result["messages"]
    assert origin.contents() == described({"full": b"bytes", "empty": b""})


@pytest.mark.parametrize("origin", ["http"], indirect=True)
def test_a_signed_url_is_refused_and_not_shown(origin):
    messages = origin.fill(origin.listed_in(f"{origin.address}/a?sig=hush\n"), status=1)["messages"]
    assert "line 1: the URL has a query" in messages and "hush" not in messages


def test_a_table_without_a_path_column_gets_a_hint(origin):
    origin.put({"a": b"a"})
    result = origin.fill(origin.listed_in("filename,label\na,1\n"), status=1)
    assert "a table needs a header with a 'path' column" in result["messages"]
