"""Tables keep rot from spreading and help verify, and a large file of format 1 gets one."""

import json
import signal
import struct
import urllib.request

import pytest

from cases.large import KIB, MIB, TABLE_HEAD, flip, make_format_1, only, stored_spans
from harness import epochs
from harness.faults import Fault
from harness.product import CACHE_ONLY, Larder
from harness.serve import TOKEN, Serve

FILES = {**epochs.files(1, 5 * MIB + 1), **epochs.files(1, 100_000)}
LARGE, SMALL = FILES
SENT, UNCACHED = 0, 2


@pytest.fixture
def data(origin):
    origin.put(FILES)
    origin.fill()
    return origin


def ask(server, prefix, name, offset, length):
    """Requests a range as a peer does. Returns its bytes, or None if it is not cached."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.addheaders = [("Authorization", f"Bearer {TOKEN['LARDER_TOKEN']}")]
    with opener.open(f"http://{server.place}/v1/entries{prefix}") as reply:
        listing = reply.read()
    (version,) = struct.unpack_from("<Q", listing, listing.index(name.encode()) - 32)
    want = struct.pack("<QQII", version, offset, length, len(name)) + name.encode() + b"\0"
    head = listing[:12] + bytes(4)
    with opener.open(f"http://{server.place}/v1/files{prefix}", head + want) as reply:
        body = reply.read()
    (status,) = struct.unpack_from("<I", body, 24)
    assert status in (SENT, UNCACHED)
    return body[32:] if status == SENT else None


def test_a_server_sends_the_sound_blocks_of_a_file_and_not_the_rotten_one(larder, data, tmp_path):
    flip(only(larder, "large"), 100 * KIB)
    with Serve(larder, tmp_path / "server") as server:
        assert ask(server, data.prefix, LARGE, 64 * KIB - 1, 2) is None
        for offset, length in (5, 60 * KIB), (128 * KIB + 1, 3 * MIB), (5 * MIB, 1):
            got = ask(server, data.prefix, LARGE, offset, length)
            assert got == FILES[LARGE][offset:offset + length]


def test_a_server_checks_a_small_file_even_for_a_part_of_it(larder, data, tmp_path):
    with Serve(larder, tmp_path / "server") as server:
        assert ask(server, data.prefix, SMALL, 50, 100) == FILES[SMALL][50:150]
        pack = only(larder, "packs")
        flip(pack, pack.read_bytes().index(FILES[SMALL]) + 60)
        assert ask(server, data.prefix, SMALL, 50, 100) is None


def test_a_server_sends_what_it_has_of_a_partial_file(larder, origin, tmp_path):
    origin.put(FILES)
    origin.fill("--max-size=4M")
    with Serve(larder, tmp_path / "server") as server:
        assert ask(server, origin.prefix, LARGE, 7, MIB) == FILES[LARGE][7:7 + MIB]
        assert ask(server, origin.prefix, LARGE, 4 * MIB, 7) is None


@pytest.mark.parametrize("format_1", [False, True], ids=["format 2", "format 1"])
def test_rot_does_not_spread_to_a_node_that_fills_from_the_server(larder, data, tmp_path, format_1):
    if format_1:
        make_format_1(larder)
    flip(only(larder, "large"), 99_999)
    client = Larder(tmp_path / "client")
    with Serve(larder, tmp_path / "server") as server:
        client.fill(server.address(data.prefix), env=TOKEN)
    assert client.read(data.prefix, FILES, env=CACHE_ONLY) == epochs.all_right(FILES)


def test_a_large_file_of_format_1_is_served_and_checked_as_it_is(larder, data, tmp_path):
    make_format_1(larder)
    assert larder.read(data.prefix, FILES, env=CACHE_ONLY) == epochs.all_right(FILES)
    assert "no damage" in larder.command("verify").stdout
    with Serve(larder, tmp_path / "server") as server:
        assert ask(server, data.prefix, LARGE, MIB - 3, 99) == FILES[LARGE][MIB - 3:][:99]
        flip(only(larder, "large"), MIB)
        assert ask(server, data.prefix, LARGE, MIB - 3, 99) is None


@pytest.mark.slow
def test_a_fill_converts_it_without_a_fetch_and_survives_a_kill_at_any_step(larder, data):
    table, inode = only(larder, "tables"), only(larder, "large").stat().st_ino
    data.delete(LARGE)
    for nth in range(1, 100):
        make_format_1(larder)
        with Fault("write,sync,rename,unlink", "kill", first=nth) as fault:
            result = larder.command("fill", "--no-list", data.prefix, status=None, **fault.launch)
        summary = data.fill("--no-list")
        assert (summary["fetched_bytes"], summary["missing_files"]) == (0, 0), nth
        assert table.exists() and stored_spans(larder) == set(range(6))
        if result.returncode != -signal.SIGKILL:
            break
    assert nth > 8 and result.returncode == 0 and only(larder, "large").stat().st_ino == inode
    assert "no damage" in larder.command("verify").stdout


def test_a_large_file_of_format_1_that_has_rotted_is_fetched_again(larder, data):
    make_format_1(larder)
    flip(only(larder, "large"), 3 * MIB)
    summary = data.fill()
    assert summary["fetched_files"] == 1 and "1 file was damaged" in summary["messages"]
    assert larder.read(data.prefix, FILES, env=CACHE_ONLY) == epochs.all_right(FILES)


@pytest.mark.parametrize("mend", [["verify", "--repair"], ["fill", "--verify"]], ids=" ".join)
@pytest.mark.parametrize("directory, offset, limit", [
    ("tables", 45, "none"), ("tables", TABLE_HEAD + 200, "none"), ("partial", MIB + 1, "4M")])
def test_verify_finds_damage_to_a_table_or_a_part(larder, origin, mend, directory, offset, limit):
    origin.put(FILES)
    origin.fill(f"--max-size={limit}")
    spans = stored_spans(larder)
    flip(only(larder, directory), offset)
    (report,) = json.loads(larder.command("verify", "--json", status=1).stdout)["datasets"]
    assert [finding["path"] for finding in report["findings"]] == [f"{origin.prefix}/{LARGE}"]
    larder.command(*mend, origin.prefix)
    assert "no damage" in larder.command("verify").stdout
    larder.fill(origin.prefix)
    assert stored_spans(larder) == spans
