"""A client never joins parts of two versions, although its server's source marks none."""

import pytest

from cases.job import Job
from cases.large import MIB, stored_spans
from cases.probes import outcome, read
from harness import epochs
from harness.product import CACHE_ONLY, Larder
from harness.serve import TOKEN, Serve

SIZE = 9 * MIB + 123
BYTES = epochs.content("big", SIZE)
OTHER = BYTES[::-1]


@pytest.fixture
def client(tmp_path):
    made = Larder(tmp_path / "client")
    yield made
    made.kill_agents()


def cache_at_server(origin, content):
    origin.put({"big": content})
    origin.fill(origin.listed_in(f"path,size\nbig,{SIZE}\n"))


@pytest.mark.parametrize("replaced", [False, True], ids=["same bytes", "other bytes"])
def test_a_fill_goes_on_from_its_parts_only_if_the_server_has_the_same_bytes(
        larder, origin, client, tmp_path, replaced):
    content = OTHER if replaced else BYTES
    cache_at_server(origin, BYTES)
    with Serve(larder, tmp_path / "server") as server:
        client.fill(server.address(origin.prefix), "--max-size=6M", env=TOKEN)
        assert stored_spans(client) == {0, 1, 2, 3}
        larder.command("evict", origin.prefix)
        cache_at_server(origin, content)
        summary = client.fill(origin.prefix, "--max-size=none", env=TOKEN)
    assert summary["fetched_bytes"] == (SIZE if replaced else SIZE - 4 * MIB)
    with Job(client, CACHE_ONLY) as job:
        assert job(read, origin.prefix / "big") == content


def test_a_job_does_not_join_its_cached_part_to_the_servers_new_bytes(larder, origin, client,
                                                                      tmp_path):
    cache_at_server(origin, BYTES)
    with Serve(larder, tmp_path / "server") as server:
        client.fill(server.address(origin.prefix), "--max-size=6M", env=TOKEN)
        with Job(client, TOKEN) as job:
            assert job(read, origin.prefix / "big") == BYTES
        client.kill_agents()
        larder.command("evict", origin.prefix)
        cache_at_server(origin, OTHER)
        with Job(client, TOKEN) as job:
            assert job(outcome, read, origin.prefix / "big") == "ESTALE"


def test_a_server_in_between_passes_on_that_there_are_no_versions(larder, origin, client, tmp_path):
    middle = Larder(tmp_path / "middle")
    cache_at_server(origin, BYTES)
    with Serve(larder, tmp_path / "first") as first, Serve(middle, tmp_path / "second") as second:
        middle.fill(first.address(origin.prefix), env=TOKEN)
        client.fill(second.address(origin.prefix), "--max-size=6M", env=TOKEN)
        for cache in larder, middle:
            cache.command("evict", origin.prefix)
        cache_at_server(origin, OTHER)
        middle.fill(origin.prefix, env=TOKEN)
        client.fill(origin.prefix, "--max-size=none", env=TOKEN)
    with Job(client, CACHE_ONLY) as job:
        assert job(read, origin.prefix / "big") == OTHER
