"""Fills and jobs on Linux's own NFS, with a second node that changes the files."""

import itertools
import os
import re
import shlex

import pytest

from harness.nfs import EXPORT, LOCAL_DISK, VERSIONS, nfs_server
from harness.product import SANITIZER_RUNTIME

__test__ = not SANITIZER_RUNTIME
pytestmark = [pytest.mark.full, pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")]

CLASSES, FILES_PER_CLASS = 10, 300
FILES = CLASSES * FILES_PER_CLASS
WIDE, HUGE = 20_000, 1_000_000
FILES_PER_CALL = 30
# The client's cache would keep old attributes for longer than any test takes.
LONG_TIMEOUT = "actimeo=3600"
AS_USER = "setpriv --reuid=1234 --regid=1234 --clear-groups"
numbers = itertools.count()


def populate(export):
    for tree, directories, count in [("tree", CLASSES, FILES_PER_CLASS), ("wide", 1, WIDE),
                                     ("huge", 1, HUGE)]:
        for directory in range(directories):
            (export / tree / f"d{directory}").mkdir(parents=True)
            for number in range(count):
                with open(f"{export}/{tree}/d{directory}/f{number}", "w") as file:
                    file.write(f"{tree} {directory} {number}\n")


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with nfs_server(tmp_path_factory.mktemp("nfs"), populate) as nfs:
        yield nfs


@pytest.fixture
def nfs(rig):
    rig.new_cache()
    yield rig
    rig.run("umount --all --force --lazy --types nfs,nfs4; rm -rf $LARDER_CACHE")


@pytest.fixture(params=VERSIONS)
def version(request):
    return request.param


def new_tree(nfs, directories="d0 d1"):
    """Copies a part of the tree at the server, for a test to change. Returns its name."""
    name = f"copy{next(numbers)}"
    nfs.run(f"mkdir {EXPORT}/{name}; cd {EXPORT}/tree; cp -r {directories} ../{name}")
    return name


def changes(summary):
    return [summary[f"{kind}_files"] for kind in ("added", "changed", "removed")]


def assert_cached_like_the_server(nfs, prefix, name):
    """Reads every file, with the source out of bounds."""
    listing = "sh -c 'find . -type f | sort | xargs cksum'"
    cached = nfs.run(f"cd {prefix}; LARDER_ON_MISS=error larder run -- {listing}")
    assert cached.stdout == nfs.run(f"cd {EXPORT}/{name}; {listing}").stdout != ""
    assert cached.stderr == ""


def test_an_unchanged_refill_makes_one_call_for_thirty_files_at_most(nfs, version):
    source = nfs.mount("first", version, "acregmin=1,acregmax=6,acdirmin=1,acdirmax=6") / "tree"
    assert nfs.fill(source)["fetched_files"] == FILES

    at_once = nfs.fill(source)
    nfs.run("sleep 7")
    after_the_timeout = nfs.fill(source)
    nfs.run("echo 3 >/proc/sys/vm/drop_caches")
    with_nothing_cached = nfs.fill(source)

    for refill in at_once, after_the_timeout, with_nothing_cached:
        assert changes(refill) == [0, 0, 0] and 0 < refill["calls"] <= FILES / FILES_PER_CALL


def test_an_epoch_over_the_samples_makes_no_call(nfs, version):
    source = nfs.mount("first", version, "actimeo=0") / "tree"
    nfs.fill(source)
    classes = " ".join(f"{source}/d{number}" for number in range(CLASSES))
    epoch = f"find {classes} -type f -size +0 | shuf | xargs cat | wc -l"

    result, calls = nfs.counted(f"larder run -- sh -c {shlex.quote(epoch)}")

    # Each NFS 4 client renews its lease once a minute.
    assert int(result.stdout) == FILES and calls <= 3


@pytest.mark.parametrize("options", [
    "", LONG_TIMEOUT, f"{LONG_TIMEOUT},nordirplus", f"{LONG_TIMEOUT},nocto",
    f"{LONG_TIMEOUT},nordirplus,nocto", "actimeo=5", "noac", "lookupcache=none"])
def test_the_very_next_fill_sees_every_kind_of_change_by_another_node(nfs, version, options):
    name = new_tree(nfs, "d0 d1 d2")
    ours, theirs = nfs.mount("first", version, options) / name, nfs.mount("second", version) / name
    nfs.fill(ours)
    nfs.run(f"""stat {ours}/d0/added >/dev/null 2>&1 || true
                cd {theirs}
                for file in d0/f{{0,77,150,299}}; do printf X 1<>$file; done
                echo longer >>d1/f5
                echo replaced >d1/draft; ln d1/f200 ../{name}-kept; mv d1/draft d1/f200
                echo added >d0/added
                rm d0/f9
                mv d2 ../{name}-d2; mkdir d2; echo anew >d2/f0""")

    assert changes(nfs.fill(ours)) == [1, 7, FILES_PER_CLASS]
    assert_cached_like_the_server(nfs, ours, name)


@pytest.mark.parametrize("options", [LONG_TIMEOUT, f"{LONG_TIMEOUT},nordirplus", "actimeo=5"])
def test_a_change_is_seen_in_every_part_of_a_directory_that_takes_many_reads(nfs, version, options):
    source = nfs.mount("first", version, options) / "wide"
    nfs.fill("--index-only", source)
    nfs.run(f"cd {nfs.mount('second', version)}/wide/d0; "
            f"for number in $(seq 0 100 {WIDE - 1}); do echo >>f$number; done")

    assert changes(nfs.fill("--index-only", source)) == [0, WIDE // 100, 0]


def test_a_directory_of_a_million_files_is_listed_rightly_in_few_calls(nfs, version):
    source = nfs.mount("first", version) / "huge"
    assert nfs.fill("--index-only", source)["files"] == HUGE
    nfs.run(f"cd {nfs.mount('second', version)}/huge/d0; "
            f"for number in $(seq 0 5000 {HUGE - 1}); do echo >>f$number; done")

    refill = nfs.fill("--index-only", source)

    assert changes(refill) == [0, HUGE // 5000, 0] and refill["calls"] <= HUGE / FILES_PER_CALL


def test_a_change_is_seen_in_a_followed_link_and_in_a_manifests_file(nfs, version):
    name = new_tree(nfs)
    ours = nfs.mount("first", version, LONG_TIMEOUT) / name
    nfs.run(f"mkdir {ours}/links; ln -s ../d1/f1 {ours}/links/f; echo d0/f1 >/run/manifest")
    fills = [[ours / "links", "/data/links", "--follow-links"],
             [ours, "/data/named", "--manifest=/run/manifest"]]
    for arguments in fills:
        nfs.fill(*arguments)
    nfs.run(f"cd {nfs.mount('second', version)}/{name}; echo one >d1/f1; echo two >d0/f1")

    assert [changes(nfs.fill(*arguments)) for arguments in fills] == [[0, 1, 0]] * 2
    assert nfs.run("larder run -- cat /data/links/f /data/named/d0/f1").stdout == "one\ntwo\n"


@pytest.mark.parametrize("old", ["mv {0} {0}-old", "rm -r {0}"], ids=["renamed", "stale"])
def test_a_source_that_another_node_has_replaced_is_listed_anew(nfs, version, old):
    name, draft = new_tree(nfs, "d0"), new_tree(nfs, "d1")
    ours = nfs.mount("first", version, LONG_TIMEOUT) / name
    nfs.fill(ours)
    nfs.run(f"cd {nfs.mount('second', version)}; {old.format(name)}; mv {draft} {name}")

    assert changes(nfs.fill(ours)) == [FILES_PER_CLASS, 0, FILES_PER_CLASS]
    assert_cached_like_the_server(nfs, ours, name)


def during_a_fill(nfs, source, action, *flags):
    """Stops a slow fill once it has begun to read, acts, and lets it go on."""
    return nfs.run(f"""
        read_calls() {{ awk '/^io/ {{ print $2 }}' /proc/net/rpc/nfsd; }}
        before=$(read_calls)
        larder fill --jobs=2 {' '.join(flags)} {source} &
        until [ $(read_calls) != $before ]; do sleep 0.05; done
        kill -STOP $!
        larder status --json {source} >/run/exchange/midway
        {action}
        wait $!""")


def cached_midway(nfs):
    return int(re.search(r'"cached_files": ?(\d+)',
                         (nfs.machine.exchange / "midway").read_text())[1])


def test_handles_that_go_stale_during_a_fill_cost_only_another_listing(nfs, version):
    name = new_tree(nfs, "d0 d1 d2 d3")
    ours, theirs = nfs.mount("first", version, LONG_TIMEOUT) / name, nfs.mount("second", version)

    fill = during_a_fill(nfs, ours, f"""
        cd {EXPORT}/{name}; rm -r d0 d1 d2 d3; cp -r ../tree/d4 d0; cp -r ../tree/d5 d1
        cp -r ../tree/d6 d2; echo added >{theirs}/{name}/d2/added
        kill -CONT $!""")

    assert "listing again" in fill.stderr
    assert_cached_like_the_server(nfs, ours, name)


@pytest.mark.parametrize("options", ["hard", "soft,timeo=10,retrans=1"])
def test_a_fill_outlasts_a_server_that_restarts(nfs, version, options):
    source = nfs.mount("first", version, options) / "tree"

    during_a_fill(nfs, source, "stop_server; kill -CONT $!; sleep 4; resume_server")

    assert cached_midway(nfs) < FILES
    assert_cached_like_the_server(nfs, source, "tree")


def test_a_squashed_root_caches_what_it_may_read_and_is_refused_the_rest(nfs, version):
    name = new_tree(nfs)
    nfs.run(f"cd {EXPORT}/{name}; : >empty; chmod 600 d0/f1 empty; chmod 700 d1")
    source = nfs.mount("squashed", version) / name

    summary = nfs.fill(source, status=1)

    assert (summary["fetched_files"], summary["failed_files"]) == (FILES_PER_CLASS - 1, 1)
    assert "Permission denied" in summary["messages"]
    probe = ("for path in d0/f0 d0/f1 d1 d1/f0 empty; do "
             f"test -r {source}/$path; echo -n $?; (: <{source}/$path) 2>/dev/null; echo $?; done")
    plain = nfs.run(f"bash -c {shlex.quote(probe)}").stdout
    assert nfs.run(f"larder run -- bash -c {shlex.quote(probe)}").stdout == plain
    assert plain.split() == ["00", "11", "11", "11", "11"]


def test_a_dataset_that_an_acl_opens_is_served_and_refilled_in_few_calls(nfs, version):
    name = new_tree(nfs, "*")
    nfs.run(f"cd {EXPORT}/{name}; : >d0/f0; chmod -R go= .; setfacl -R -m user:1234:rX .")
    source = nfs.mount("first", version) / name
    nfs.run(f"{AS_USER} larder fill {source}")

    _, refill_calls = nfs.counted(f"{AS_USER} larder fill {source}")
    classes = " ".join(f"{source}/d{number}" for number in range(CLASSES))
    job, job_calls = nfs.counted(f"{AS_USER} larder run --report -- grep -r absent {classes} || :")

    assert refill_calls <= FILES / FILES_PER_CALL and job_calls <= 3
    assert job.stderr.startswith(f"larder: {FILES} hits")


def test_after_a_remount_the_cache_is_served_with_the_new_device_and_kept(nfs, version):
    name = new_tree(nfs)
    point = nfs.mount("first", version)
    source = point / name
    nfs.fill(source)
    old_device = nfs.run(f"stat -c %d {source}; touch {source}/checkpoint; umount {point}").stdout
    assert nfs.run(f"larder run -- cat {source}/d0/f1").stdout == "tree 0 1\n"

    nfs.mount("second", version)  # it takes the number that has come free
    nfs.mount("first", version, point=point)
    new_device = nfs.run(f"stat -c %d {source}").stdout
    job = nfs.run("larder run --report -- bash -c "
                  f"'stat -c %d {source}/{{d0/f1,d1,checkpoint}} - <{source}/d0/f2'")

    assert job.stdout == new_device * 4 != old_device * 4
    assert job.stderr.startswith("larder: 1 hit")
    refill = nfs.fill(source)
    assert changes(refill) == [1, 0, 0] and refill["fetched_files"] == 0


def test_another_directory_of_the_export_at_the_prefix_is_not_the_dataset(nfs, version):
    point = nfs.mount("first", version)
    nfs.fill(point / "tree/d0")

    job = nfs.run(f"mount --bind {point}/tree/d1 {point}/tree/d0; "
                  f"larder run -- cat {point}/tree/d0/f1")

    assert job.stdout == "tree 1 1\n" and "not serving" in job.stderr


def test_a_job_in_a_container_is_served_while_the_server_is_down(nfs, version):
    """The source is bound at its own path, as the manual says."""
    source = nfs.mount("first", version, "actimeo=0") / "tree/d0"
    nfs.fill(source)

    job = nfs.run(f"""
        mkfifo {LOCAL_DISK}/go; trap 'rm {LOCAL_DISK}/go; resume_server' EXIT
        bwrap --ro-bind / / --tmpfs /run --bind {LOCAL_DISK} {LOCAL_DISK} --proc /proc \\
            --bind {source} {source} \\
            sh -c 'cat {LOCAL_DISK}/go {LOCAL_DISK}/go; larder run -- cat {source}/f1' &
        : >{LOCAL_DISK}/go; stop_server; : >{LOCAL_DISK}/go
        timeout --signal=KILL 60 tail --pid=$! -f /dev/null""")

    assert (job.stdout, job.stderr) == ("tree 0 1\n", "")


@pytest.mark.parametrize("options", ["", LONG_TIMEOUT])
def test_what_lies_beside_the_samples_is_as_fresh_as_without_the_cache(nfs, version, options):
    name = new_tree(nfs)
    ours, theirs = nfs.mount("first", version, options) / name, nfs.mount("second", version) / name
    nfs.run(f"""cd {theirs}; mkdir ckpt; echo 1 >ckpt/step1.pt; echo old >ckpt/last.pt
                echo v1 >d0/labels.cache; : >prep.lock; head -c 5M /dev/zero >d0/large""")
    look = "sh -c 'cat d0/labels.cache ckpt/last.pt; ls ckpt; test -e prep.lock && echo locked; " \
           "head -c 3 d0/large | tr -c a-z -; cat d0/f0'"
    nfs.fill(ours)
    before = nfs.run(f"cd {ours}; larder run --report -- {look}")

    nfs.run(f"""cd {theirs}; echo v2 1<>d0/labels.cache; echo 2 >ckpt/step2.pt; rm prep.lock
                echo new >ckpt/draft; mv ckpt/draft ckpt/last.pt
                printf big 1<>d0/large; echo changed >d0/f0""")
    after = nfs.run(f"cd {ours}; larder run -- {look}")

    assert "4 hits" in before.stderr
    assert before.stdout == "v1\nold\nlast.pt\nstep1.pt\nlocked\n---tree 0 0\n"
    assert after.stdout == "v2\nnew\nlast.pt\nstep1.pt\nstep2.pt\nbigtree 0 0\n"


def test_a_replaced_file_that_keeps_another_name_is_as_fresh_as_without_the_cache(nfs, version):
    """The old file still exists, so an NFS client may find it until it reads the directory."""
    name = new_tree(nfs)
    ours = nfs.mount("first", version, LONG_TIMEOUT) / name
    plain = nfs.mount("squashed", version, LONG_TIMEOUT) / name
    theirs = nfs.mount("second", version) / name
    nfs.run(f"mkdir {theirs}/ckpt; echo old >{theirs}/ckpt/last.pt")
    look = "sh -c 'cat ckpt/last.pt; ls ckpt; cat ckpt/last.pt'"
    nfs.fill(ours)
    nfs.run(f"cd {ours}; larder run -- {look}; cd {plain}; {look}")

    nfs.run(f"cd {theirs}/ckpt; echo new >draft; ln last.pt ../kept; mv draft last.pt")

    served = nfs.run(f"cd {ours}; larder run -- {look}").stdout
    assert served == nfs.run(f"cd {plain}; {look}").stdout
    assert served.endswith("last.pt\nnew\n")


def test_another_nodes_update_to_a_sample_is_not_destroyed(nfs, version):
    name = new_tree(nfs)
    ours = nfs.mount("first", version, LONG_TIMEOUT) / name
    theirs = nfs.mount("second", version) / name
    nfs.fill(ours)
    nfs.run(f"echo theirs >>{theirs}/d0/f0")

    edit = f"larder run -- sed -i s/tree/TREE/ {ours}/d0/f0"
    result = nfs.run(f"{edit} || {edit}; cat {EXPORT}/{name}/d0/f0")
    assert result.stdout == "TREE 0 0\ntheirs\n" and "Stale file handle" in result.stderr


def test_a_lock_excludes_another_node(nfs):
    name = new_tree(nfs)
    ours = nfs.mount("first", "4.2", LONG_TIMEOUT) / name
    theirs = nfs.mount("second", "4.2") / name
    nfs.fill(ours)
    script = f"""exec 9<{ours}/d0/f0; flock --shared 9
                 LARDER_DISABLE=1 flock --nonblock {theirs}/d0/f0 true || echo excluded"""
    assert nfs.run(f"larder run -- sh -c {shlex.quote(script)}").stdout == "excluded\n"
