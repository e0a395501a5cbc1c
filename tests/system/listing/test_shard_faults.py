"""Archives that are hostile, damaged or changing, and fills that fail while they unpack."""

import errno
import gzip
import itertools
import random
import shutil
import signal
import sys
import tarfile
import time
import zipfile

import pytest

from harness import trees
from harness.archives import (hard_link, member, pack, samples, symlink, tar, tar_of, tgz, under,
                              zip_of)
from harness.faults import Fault
from harness.mapped import Mapped
from harness.origins import Origin, described
from harness.product import LARDER, SANITIZER_RUNTIME, run

MIB = 1 << 20
UNPACK = ["--unpack=*.tar", "--unpack=*.tgz", "--unpack=*.zip"]
FILES = samples(10, 20_000)
# Runs a command, and prints its peak memory in KiB.
MEASURE = """import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)"""


@pytest.fixture
def origin(larder, tmp_path):
    return Origin(larder, tmp_path)


def test_a_hostile_name_is_left_out_or_kept_within_its_shard(origin):
    left_out = {
        "'.' or '..' in it": [member("../up", b"1"), member("x/../../up", b"1"), member("..")],
        "more than 255 bytes": [member("n" * 256, b"1")],
        "more than 4,095 bytes": [member("d/" * 2100 + "f"), member("d/" * 9000 + "f")],
        "it has no name": [member(".", b"1")],
        "a device, a FIFO or a socket": [member("fifo", type=tarfile.FIFOTYPE),
                                         member("null", type=tarfile.CHRTYPE)],
        "not an earlier file": [hard_link("h1", "../b/secret"), hard_link("h2", "nowhere")],
        "empty or too long": [symlink("s", "t" * 5000)],
        "a directory has the same name": [symlink("door", "../b")]}
    origin.put({"b/secret": b"kept", "a.tar": tar_of([
        *itertools.chain(*left_out.values()), member("door/secret", b"2"),
        member("/abs//./name", b"3"), member("esc\x1b[2J", b"4"), symlink("out", "/nowhere")])})
    summary = origin.fill(*UNPACK)
    assert {reason: summary["messages"].count(f"{reason}\n") for reason in left_out} == {
        reason: len(members) for reason, members in left_out.items()}
    assert (summary["skipped_files"], summary["links_leaving"]) == (13, 1)
    assert origin.contents() == {"a/out": "/nowhere", **described(
        {"b/secret": b"kept", "a/door/secret": b"2", "a/abs/name": b"3", "a/esc\x1b[2J": b"4"})}


def test_a_hostile_name_in_a_zip_is_left_out_or_kept_within_its_shard(origin):
    shard = zip_of({"../up": b"1", "..\\up": b"1", "/abs": b"2", "win\\dows": b"3", "\u00e9": b"4"})
    origin.put({"a.zip": shard.replace("\u00e9".encode(), b"\xff\xfe")})
    assert origin.fill(*UNPACK)["skipped_files"] == 3
    assert origin.contents() == described({"a/abs": b"2", "a/win/dows": b"3"})


def overwrite(data, at, text):
    return data[:at] + text + data[at + len(text):]


def second_header():
    return tar(FILES).index(b"1/1.jpg")


def nested(depth):
    return tar({"in.tar": nested(depth - 1)} if depth > 1 else FILES)


def zeros(name, mib):
    """A tar.gz of one member, at gzip's best ratio."""
    return (gzip.compress(member(name, size=mib * MIB)[0].tobuf())
            + gzip.compress(bytes(MIB)) * (mib + 1))


def sparse(size, extents, name="holes"):
    """A member in GNU's sparse format 1.0, whose extents are all empty."""
    table = b"%d\n" % extents + b"0\n0\n" * extents
    return member(name, table + bytes(-len(table) % 512), pax_headers={
        "GNU.sparse.major": "1", "GNU.sparse.minor": "0", "GNU.sparse.realsize": str(size)})


def hollow_tar():
    """An archive within that is 100 GiB of zeros, and so has no members."""
    return tar_of([sparse(100 << 30, 1, "in.tar")])


REFUSED = {
    "empty": (lambda: b"", "it is not a tar, tar.gz or zip file"),
    "an error page": (lambda: b"<html>Not found</html>" * 99, "it is not a tar, tar.gz or zip"),
    "gzip of no tar": (lambda: gzip.compress(b"text" * 999), "it is not a tar, tar.gz or zip"),
    "tar cut in a member": (lambda: tar(FILES)[:50_000], "Truncated"),
    "tar cut between members": (lambda: tar(FILES)[:second_header()], "it is cut short"),
    "tar with a bad header": (lambda: overwrite(tar(FILES), second_header(), b"X"), "Damaged"),
    "tar with a zeroed header": (lambda: overwrite(tar(FILES), second_header(), bytes(1024)),
                                 "Damaged"),
    "tar with a bad long name": (lambda: overwrite(tar({"n" * 200: b"1"}), 512, b"XX"), "pax"),
    "gzip cut": (lambda: tgz(FILES)[:100_000], "it is cut short"),
    "gzip without its checksum": (lambda: tgz(FILES)[:-8], "it is cut short"),
    "gzip with a wrong byte": (lambda: overwrite(tgz(FILES), 100_000, b"XX"), "data is damaged"),
    "zip cut": (lambda: zip_of(FILES)[:100_000], "it is cut short"),
    "cut within": (lambda: tar({"in.tar": tar(FILES)[:second_header()], "x": b"1"}),
                   "in the archive for 'b/in': it is cut short"),
    "zip cut within": (lambda: tgz({"in.zip": zip_of(FILES)[:zip_of(FILES).index(b"PK\3\4", 9)]}),
                       "in the archive for 'b/in': it is damaged"),
    "nested four deep": (lambda: nested(4), "nested more than 3 deep"),
    "a bomb": (lambda: zeros("x", 1000), "expands to over 500 times"),
    "a bomb that is left out": (lambda: tgz({"in.tgz": zeros("../x", 1000)}), "expands to over"),
    "a bomb of holes": (lambda: tar_of([sparse(1 << 40, 1)]), "expands to over"),
    "a bomb of holes within": (hollow_tar, "expands to over"),
    "a bomb of hard links": (lambda: gzip.compress(tar_of(
        [member("x", bytes(MIB)), *(hard_link(f"{n}", "x") for n in range(400))])), "expands to"),
    "a name of 2 MiB": (lambda: tgz({"n" * 2 * MIB: b""}), "too large"),
    "a huge table of holes": (lambda: gzip.compress(tar_of([sparse(1, 10_000_000)]), 1),
                              "header has more than"),
}


@pytest.mark.parametrize("case", REFUSED)
@pytest.mark.slow
def test_a_bad_archive_is_named_and_refused_in_bounded_memory(origin, case):
    make, reason = REFUSED[case]
    origin.put({"a.tar": tar({"x": b"old"})})
    origin.fill(*UNPACK)
    origin.put({"b.tar": make(), "new": b"1"})
    result = run([sys.executable, "-IS", "-c", MEASURE, LARDER, "fill", origin.prefix],
                 env=origin.larder.tool_env(), status=1)
    last = result.stderr.splitlines()[-1]
    assert last.startswith(f"larder: cannot unpack '{origin.address}/b.tar': ") and reason in last
    assert SANITIZER_RUNTIME or int(result.stdout) < 150 << 10
    assert origin.contents() == described({"a/x": b"old"})
    assert not origin.spooled()


def test_a_tar_that_is_cut_at_any_block_is_refused(origin):
    whole = tar_of([member("n" * 200, b"1" * 600), symlink("s", "t"), member("empty")])
    for length in range(256, len(whole.rstrip(b"\0")) + 512, 256):
        origin.put({"a.tar": whole[:length]})
        assert "cannot unpack" in origin.fill(below="/a.tar", status=1)["messages"], length
    assert origin.cached() == {}


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_zip_member_with_a_wrong_checksum_fails_alone(origin, method):
    whole = zip_of(FILES, method)
    origin.put({"a.zip": overwrite(whole, whole.index(FILES["1/4.jpg"][:100]), b"XX")})
    summary = origin.fill(*UNPACK, status=1)
    (message,) = summary["messages"].splitlines()
    assert f"cannot unpack 'a/1/4.jpg' from '{origin.address}/a.zip': ZIP bad CRC" in message
    assert (summary["failed_files"], summary["missing_files"]) == (1, 1)
    assert origin.contents() == {**described(under("a", FILES)), "a/1/4.jpg": trees.UNREADABLE}
    assert not origin.spooled()


@pytest.mark.parametrize("size", [19_999, 20_001])
def test_a_zip_member_of_another_size_than_it_claims_fails_alone(origin, size):
    whole, claim = zip_of(FILES), size.to_bytes(4, "little")
    for at in 22, whole.index(b"PK\1\2") + 24:
        whole = overwrite(whole, at, claim)
    origin.put({"a.zip": whole})
    assert origin.fill(*UNPACK, status=1)["failed_files"] == 1
    assert origin.contents() == {**described(under("a", FILES)), "a/0/0.jpg": trees.UNREADABLE}


def test_a_zip_member_that_cannot_be_inflated_is_named_and_no_wrong_byte_is_served(origin):
    whole = zip_of(FILES)
    origin.put({"a.zip": overwrite(whole, whole.index(b"1/4.jpg") + len("1/4.jpg"), b"\xff")})
    summary = origin.fill(*UNPACK, status=1)
    assert "cannot unpack 'a/1/4.jpg'" in summary["messages"]
    unreadable = trees.unreadable(origin.cached())
    assert "a/1/4.jpg" in unreadable and summary["failed_files"] == len(unreadable)
    assert origin.contents() == {**described(under("a", FILES)),
                                 **dict.fromkeys(unreadable, trees.UNREADABLE)}


def test_a_zip_with_a_password_is_refused(origin, tmp_path):
    trees.write(tmp_path, {"file": 100})
    run(["zip", "-q", "-P", "word", origin.root / "a.zip", "file"], cwd=tmp_path)
    assert "/a.zip': it is encrypted" in origin.fill(*UNPACK, status=1)["messages"]
    assert origin.cached() == {}


@pytest.fixture
def bucket(origin, store):
    origin.address, origin.env = "s3://bucket", {"AWS_ENDPOINT_URL": store.url}
    return origin


def change_after_listings(store, versions):
    def tamper(request, reply):
        if not request.key and versions:
            store.objects["a.tar"] = versions.pop(0)

    store.tamper = tamper


def test_a_shard_that_changes_after_it_is_listed_is_listed_again(bucket, store):
    new = samples(10, 20_000, seed=1)
    store.objects = {"a.tar": tar(FILES), "b.tar": tar(FILES)}
    change_after_listings(store, [tar(new)])
    assert "1 file changed during the fill; listing again" in bucket.fill(*UNPACK)["messages"]
    assert bucket.contents() == described({**under("a", new), **under("b", FILES)})
    assert [request.key for request in store.requests].count("b.tar") == 1
    assert not bucket.spooled()


def test_a_shard_that_keeps_changing_is_named_and_nothing_is_published(bucket, store):
    store.objects = {"a.tar": tar(FILES)}
    change_after_listings(store, [tar({"x": b"%d" % number}) for number in range(50)])
    assert "cannot fetch 's3://bucket/a.tar'" in bucket.fill(*UNPACK, status=1)["messages"]
    assert bucket.cached() == {}


def test_a_shard_that_changes_halfway_through_its_bytes_is_never_mixed(bucket, store):
    new = samples(3, 2 * MIB, seed=1)
    store.objects = {"a.tar": tar(samples(3, 2 * MIB))}
    versions = [tar(new)]

    def tamper(request, reply):
        if request.key and versions:
            store.objects["a.tar"] = versions.pop()
            reply.pieces = [reply.body[:len(reply.body) // 2]]

    store.tamper = tamper
    assert "listing again" in bucket.fill(*UNPACK)["messages"]
    assert bucket.contents() == described(under("a", new))


@pytest.mark.parametrize("suffix", ["tar", "tgz"])
def test_the_offsets_of_an_old_listing_are_not_used_on_a_new_shard(origin, suffix):
    origin.put({f"a.{suffix}": pack(suffix, FILES)})
    origin.fill(*UNPACK, "--index-only")
    origin.put({f"a.{suffix}": pack(suffix, samples(11, 20_000, seed=1))})
    assert "it changed or was deleted" in origin.fill(*UNPACK, "--no-list", status=1)["messages"]
    assert origin.contents() == dict.fromkeys(under("a", FILES), trees.UNREADABLE)


@pytest.fixture
def data(larder, tmp_path):
    return Mapped(larder, tmp_path)


def write_shards(data, suffixes, count, seed):
    for suffix in suffixes:
        (data.source / f"{suffix}.{suffix}").write_bytes(pack(suffix, samples(count, 3000, seed)))


def assert_resumes(data, wanted):
    data.fill(*UNPACK)
    assert data.cached() == wanted
    for leftovers in "spool/*", "staging/*", "*/*/scratch/*":
        assert not list(data.larder.cache.glob(leftovers))


@pytest.mark.parametrize("calls, action", [
    pytest.param("write", errno.ENOSPC), pytest.param("rename", "kill"),
    pytest.param("sync", errno.EIO, marks=pytest.mark.full),
    pytest.param("rename,unlink", errno.EIO, marks=pytest.mark.full),
    pytest.param("write,sync,unlink", "kill", marks=pytest.mark.full)])
@pytest.mark.parametrize("refill", [pytest.param(False, marks=pytest.mark.full), True],
                         ids=["first fill", "refill"])
def test_a_fault_at_any_call_of_an_unpacking_fill_keeps_the_dataset_whole(data, tmp_path, refill,
                                                                          calls, action):
    cache = data.larder.cache
    cache.mkdir()
    write_shards(data, ["tar", "tgz", "zip"], 4, seed=0)
    if refill:
        data.fill(*UNPACK)
        write_shards(data, ["tar", "tgz"], 5, seed=1)
    old, saved = data.cached(), shutil.copytree(cache, tmp_path / "saved")
    data.fill(*UNPACK)
    new = data.cached()
    for nth in itertools.count(1):
        shutil.rmtree(cache)
        shutil.copytree(saved, cache)
        with Fault(calls, action, first=nth) as fault:
            result = data.try_fill(*UNPACK, status=None, **fault.launch)
            if not fault.strikes():
                break
        cached = data.cached()
        assert cached == old or trees.is_part_of(cached, new), nth
        if action == "kill":
            assert result.returncode == -signal.SIGKILL
        elif result.returncode == 0:
            assert cached == new, nth
        else:
            assert result.returncode == 1 and result.stderr.startswith("larder: cannot "), nth
        assert_resumes(data, new)
    assert nth > 2 and result.returncode == 0


def test_a_fill_that_is_killed_while_it_unpacks_does_not_read_its_shards_again(bucket, store):
    store.objects = {"a.tar": tar(FILES), "b.tgz": tgz(FILES)}
    with Fault("write", "kill", path="/packs/") as fault:
        bucket.larder.command("fill", *UNPACK, bucket.address, bucket.prefix,
                              status=-signal.SIGKILL, env={**bucket.env, **fault.launch["env"]},
                              pass_fds=fault.launch["pass_fds"])
    bucket.fill(*UNPACK)
    assert sorted(request.key for request in store.requests if request.key) == ["a.tar", "b.tgz"]
    assert bucket.contents() == described({**under("a", FILES), **under("b", FILES)})
    assert not bucket.spooled()


@pytest.mark.full
def test_kills_at_random_moments_of_unpacking_keep_the_dataset_whole(data):
    write_shards(data, ["tar", "tgz", "zip"], 500, seed=0)
    span = data.fill(*UNPACK)["seconds"]
    published = data.cached()
    chance = random.Random(0)
    for seed in range(1, 16):
        write_shards(data, ["tar", "tgz", "zip"], 500, seed)
        with data.filling(*UNPACK):
            time.sleep(chance.uniform(0, 1.2 * span))
        cached = data.cached()
        wanted = {f"{suffix}/{name}": content for suffix in ["tar", "tgz", "zip"]
                  for name, content in described(samples(500, 3000, seed)).items()}
        if cached != published:
            assert trees.files(cached) == set(wanted)
            assert all(cached[name][3] in (wanted[name], trees.UNREADABLE) for name in wanted)
            published = cached
    data.fill(*UNPACK)
    assert {name: content for name, (*_, content) in data.cached().items() if content} == wanted
    assert not list(data.larder.cache.glob("spool/*"))
