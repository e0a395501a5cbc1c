"""Nodes that pool their caches read the source once, and a bad peer costs only time."""

import json
import shutil
import signal

import pytest

from cases.job import Job
from cases.probes import read_by_mapping
from cases.stored import cached, order_flag
from cases.waiting import wait_until, wait_until_cached
from harness import archives, epochs
from harness.mapped import OWN_MOUNTS
from harness.product import LARDER, run
from harness.serve import TOKEN, Pool, Serve
from harness.tamper import Tamper
from harness.website import certificate

pytestmark = pytest.mark.slow

MIB = 1 << 20
FILES = epochs.files(90, 64 << 10)
LARGE = epochs.files(5, 5 * MIB, "large")
ALL_RIGHT = epochs.all_right(FILES)


@pytest.fixture
def pool(origin, tmp_path):
    origin.put(FILES)
    with Pool(origin, tmp_path) as pool:
        yield pool


def read(pool, number, names=FILES, **env):
    return pool.nodes[number].read(pool.prefix, epochs.shuffled(names, number),
                                   env={**pool.env, **env})


def shares(pool, files=FILES):
    return [set(cached(node, files)) for node in pool.nodes]


def sent(pool):
    return sum(server.counts()["cached"] for server in pool.servers)


@pytest.mark.parametrize("origin", ["s3", "http"], indirect=True)
def test_the_source_sends_each_byte_once_to_the_whole_pool(pool, origin):
    files = {**FILES, **LARGE}
    origin.put(LARGE)
    summaries = pool.fill(*[origin.listed_in("\n".join(files))] * origin.address.startswith("http"),
                          "--require-complete")

    assert [it["fetched_files"] for it in summaries] == [it["share_files"] for it in summaries]
    assert sorted(name for share in shares(pool, files) for name in share) == sorted(files)
    assert [read(pool, number, files) for number in range(3)] == [epochs.all_right(files)] * 3
    assert origin.downloads() == {name: len(content) for name, content in files.items()}


@pytest.mark.parametrize("in_place", [False, True])
def test_a_directorys_misses_go_to_their_owners_too(pool, origin, in_place):
    origin.put(LARGE)
    pool.prefix = origin.root if in_place else pool.prefix
    pool.fill()
    others = list({*FILES, *LARGE} - shares(pool, FILES | LARGE)[0])

    assert read(pool, 0, others) == epochs.all_right(others)
    assert sent(pool) == sum(5 if name in LARGE else 1 for name in others)


def test_a_directorys_large_file_is_mapped_from_its_owner(pool, origin):
    origin.put(LARGE)
    pool.fill()
    reader = next(node for node, share in zip(pool.nodes, shares(pool, FILES | LARGE))
                  if min(LARGE) not in share)
    with Job(reader, env=pool.env) as job:
        assert job(read_by_mapping, pool.prefix / min(LARGE)) == LARGE[min(LARGE)]
    assert sent(pool) >= 2


def test_in_place_a_changed_file_that_no_peer_has_passes_through(pool, origin):
    pool.prefix = origin.root
    pool.fill_one(0)
    name = min(set(FILES) - set(cached(pool.nodes[0], FILES)))
    origin.put({name: b"changed"})
    result = pool.nodes[0].shimmed("cat", origin.root / name, env=pool.env)
    assert (result.stdout, result.stderr) == ("changed", "")


@pytest.mark.parametrize("suffix", ["tar", "tgz"])
def test_members_of_shards_come_from_their_owners_or_else_their_shard(pool, origin, suffix):
    members = epochs.files(20, 1000, "member")
    origin.put({f"shard.{suffix}": archives.pack(suffix, members)})
    names = list(archives.under("shard", members))
    pool.fill(f"--unpack=*.{suffix}", f"--include=*.{suffix}")
    held = shares(pool, members)

    assert sum(map(len, held)) == 20
    assert read(pool, 0, names) == epochs.all_right(names) and sent(pool) == 20 - len(held[0])
    pool.servers[2].process.kill()
    assert read(pool, 1, names) == epochs.all_right(names)


@pytest.mark.parametrize("origin", ["s3"], indirect=True)
@pytest.mark.parametrize("fate", ["killed", "stopped", "emptied", "removed", "other token"])
def test_a_peer_that_fails_costs_only_its_own_share(pool, origin, tmp_path, fate):
    pool.fill()
    share, server = shares(pool)[1], pool.servers[1]
    if fate in ("emptied", "removed"):
        pool.nodes[1].command("evict" if fate == "emptied" else "rm", pool.prefix)
    elif fate == "stopped":
        server.process.send_signal(signal.SIGSTOP)
    else:
        server.__exit__()
    if fate == "other token":
        server.env = {"LARDER_TOKEN": "other"}
        server.__enter__()
    origin.downloads()

    if fate == "stopped":
        assert read(pool, 0, share, LARDER_PEER_TIMEOUT="0.2") == epochs.all_right(list(share))
    else:
        assert read(pool, 0) == ALL_RIGHT
    assert set(origin.downloads()) == share


@pytest.mark.parametrize("origin", ["s3"], indirect=True)
def test_the_wait_for_a_peer_takes_nothing_from_the_sources_time(pool):
    pool.fill()
    pool.servers[1].process.send_signal(signal.SIGSTOP)
    names = [min(shares(pool)[1])]
    assert read(pool, 0, names, LARDER_PEER_TIMEOUT="4", LARDER_MISS_TIMEOUT="3") == {"right": 1}


@pytest.mark.parametrize("harm", ["flip", "cut", "trickle"])
def test_a_bad_way_to_a_peer_costs_only_time(pool, harm):
    with Tamper(pool.servers[1].port, "POST", harm, 1000, times=1000) as relay:
        pool.servers[1].port = relay.port
        pool.peers = ",".join(server.place for server in pool.servers)
        pool.fill()
        assert read(pool, 0, LARDER_PEER_TIMEOUT="") == ALL_RIGHT and relay.left < 1000


@pytest.mark.parametrize("origin", ["directory", "s3"], indirect=True)
def test_a_peer_with_another_version_is_not_believed(pool, origin):
    origin.put({name: bytes(len(content)) for name, content in FILES.items()})
    pool.fill()
    origin.put(FILES)
    pool.fill_one(0)

    assert read(pool, 0) == ALL_RIGHT
    assert sent(pool) == 0 < pool.servers[1].counts()["changed"]


def test_a_peer_with_another_source_is_not_believed(pool, origin, tmp_path):
    """A manifest gives both the same sizes and times."""
    manifest = origin.listed_in("path,size\n" + "".join(f"{name},65536\n" for name in FILES))
    pool.fill_one(0, manifest)
    origin.address = origin.root = shutil.copytree(origin.root, tmp_path / "other")
    origin.put({name: bytes(65536) for name in FILES})
    pool.fill_one(1, manifest)
    assert read(pool, 0) == ALL_RIGHT and pool.servers[1].counts()["changed"] > 0


def test_the_cap_on_a_jobs_rate_is_not_on_its_peers(pool):
    """At that rate, the source would need a month."""
    pool.fill()
    assert read(pool, 0, LARDER_MAX_RATE="1") == ALL_RIGHT


@pytest.mark.parametrize("token, words", [("", "is not set"), ("wrong", "a peer has a different")])
def test_without_the_token_a_job_reads_the_source_and_says_so_once(pool, token, words):
    pool.fill()
    env = {"LARDER_TOKEN": token}
    result = pool.nodes[0].shimmed("cksum", *(pool.prefix / name for name in FILES), env=env)
    (warning,) = result.stderr.splitlines()

    assert words in warning
    assert "LARDER_TOKEN" in pool.nodes[0].command("doctor", env=env, status=None).stdout
    assert read(pool, 0, **env) == ALL_RIGHT and sent(pool) == 0


def test_the_doctor_names_a_peer_that_does_not_answer(pool):
    def findings():
        report = pool.nodes[0].command("doctor", "--json", env=TOKEN, status=None).stdout
        return [it["finding"] for it in json.loads(report)["checks"] if it["check"] == "peers"]

    pool.fill()
    assert findings() == [f"'{pool.prefix}' has 2 peers, and each responds"]
    pool.servers[2].__exit__()
    (finding,) = findings()
    assert pool.servers[2].place in finding and "Connection refused" in finding


@pytest.fixture
def with_copies(pool):
    """Node 0 has every file, and its own share lies in the newest packs. Returns that share."""
    pool.fill("--index-only")
    pool.fill_one(1)
    pool.fill_one(2)
    others = set().union(*shares(pool)[1:])
    read(pool, 0, others)
    wait_until_cached(pool.nodes[0], pool.prefix, len(others))
    pool.fill_one(0)
    assert shares(pool)[0] == set(FILES)
    return set(FILES) - others


@pytest.mark.parametrize("command", ["fill", "gc"])
def test_copies_of_other_nodes_files_are_evicted_first(pool, with_copies, command):
    limit = len(with_copies) * 65536 + 2 * MIB
    if command == "fill":
        pool.fill_one(0, f"--max-size={limit}")
    else:
        pool.nodes[0].kill_agents()
        wait_until(lambda: not pool.nodes[0].status(pool.prefix)["in_use"])
        pool.nodes[0].command("gc", f"--cache-size={limit}")

    assert pool.nodes[0].du() <= limit and with_copies <= shares(pool)[0] < set(FILES)


def test_a_share_that_grows_takes_the_room_of_copies(pool, origin, with_copies):
    more = epochs.files(60, 64 << 10, "more")
    origin.put(more)
    summary = pool.fill_one(0, f"--max-size={pool.nodes[0].du()}", "--require-complete")
    assert summary["dropped_bytes"] > 0 and with_copies <= set(cached(pool.nodes[0], FILES | more))


def test_a_share_that_does_not_fit_fails_only_if_it_must_be_complete(pool):
    assert pool.fill_one(0, "--max-size=1500K")["share_missing_files"] > 0
    pool.fill_one(0, "--max-size=1500K", "--require-complete", status=1)
    assert read(pool, 0) == ALL_RIGHT


def test_a_node_that_leaves_moves_only_its_own_share(pool):
    pool.fill()
    before = shares(pool)
    pool.peers = pool.peers.rpartition(",")[0]
    fetched = [pool.fill_one(number, "--no-list")["fetched_files"] for number in range(2)]

    assert sum(fetched) == len(before[2]) and shares(pool)[0] | shares(pool)[1] == set(FILES)


def test_a_refill_by_prefix_stays_in_the_pool_until_it_is_told_to_leave(pool):
    share = pool.fill_one(0)["share_files"]
    assert pool.nodes[0].fill(pool.prefix, env=TOKEN)["share_files"] == share
    assert f"3 nodes, as {pool.servers[0].place}" in pool.nodes[0].command("status").stdout
    summary = pool.nodes[0].fill(pool.prefix, "--peers=none")
    assert (summary["peers"], summary["fetched_files"]) == (0, len(FILES) - share)


@pytest.mark.parametrize("origin", ["s3"], indirect=True)
@pytest.mark.parametrize("flags", [[], ["--follow"]], ids=str)
def test_an_order_is_fetched_from_the_peers(pool, origin, tmp_path, flags):
    origin.put(LARGE)
    pool.fill()
    origin.downloads()
    files = {**FILES, **LARGE}
    pool.fill_one(0, "--no-list", order_flag(tmp_path, files), *flags)

    assert set(cached(pool.nodes[0], files)) == set(files) and origin.downloads() == {}


def with_hosts(tmp_path, hosts):
    """A wrapper under which names come from that text alone."""
    (tmp_path / "hosts").write_text(hosts)
    (tmp_path / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    (tmp_path / "host.conf").write_text("multi on\n")
    return [*OWN_MOUNTS, "sh", "-ec", "for file in hosts nsswitch.conf host.conf; do "
            'mount --bind "$0/$file" "/etc/$file"; done; exec "$@"', tmp_path]


def test_a_dns_name_stands_for_its_addresses_and_is_the_name_for_tls(origin, tmp_path):
    origin.put(FILES)
    pair = certificate(tmp_path / "tls", "DNS:pool.test")
    wrapper = with_hosts(tmp_path, "127.0.0.2 pool.test\n127.0.0.3 pool.test\n::1 pool.test\n")
    with Pool(origin, tmp_path, 2) as pool:
        pool.env["SSL_CERT_FILE"] = str(pair[0])
        server = pool.enter_context(Serve(pool.nodes[1], tmp_path / "tls-server", tls=pair,
                                          host="127.0.0.3"))
        summaries = [json.loads(run(
            [*wrapper, LARDER, "fill", "--json", origin.root, pool.prefix, f"--node={address}",
             f"--peers=larders://pool.test:{server.port}"], env=node.tool_env(TOKEN)).stdout)
            for node, address in zip(pool.nodes, ["127.0.0.2", "127.0.0.3"])]

        assert [summary["peers"] for summary in summaries] == [2, 2]
        assert read(pool, 0) == ALL_RIGHT
        assert server.counts()["cached"] == summaries[1]["share_files"]


@pytest.mark.parametrize("peers, env, outcome", [
    ("gpu[08-10]", {"SLURMD_NODENAME": "gpu09"}, 3), ("far,near", {}, 2),
    ("lonely", {"SLURMD_NODENAME": "lonely"}, 1), ("near", {"LARDER_NODE": "127.0.0.9"}, 2),
    ("gpu[08-10]", {}, "cannot tell which"), ("127.0.0.[1-2]", {}, "cannot tell which"),
    ("gpu[08-10]", {"LARDER_NODE": "gpu9"}, "cannot use 'gpu9' as --node"),
    ("nowhere", {}, "cannot find the peers"), ("gpu[3-1]", {}, "ascending ranges"),
    ("gpu[1-999999999]", {}, "more than 1,024 hosts")])
def test_a_node_finds_itself_among_the_peers_or_says_why_not(origin, larder, tmp_path, peers, env,
                                                             outcome):
    origin.put({"file": b"1"})
    wrapper = with_hosts(tmp_path, "127.0.0.1 near\n192.0.2.1 far\n")
    result = run([*wrapper, LARDER, "fill", "--json", origin.root, f"--peers={peers}"],
                 env=larder.tool_env({**TOKEN, **env}), status=int(isinstance(outcome, str)))
    if result.returncode:
        assert outcome in result.stderr
    else:
        assert json.loads(result.stdout)["peers"] == outcome
