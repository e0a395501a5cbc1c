"""A dataset that is shared can be read by a group, changed by its owner, and seen by no other."""

import grp
import json
import os
import subprocess
from contextlib import contextmanager

import pytest

from cases.home import IS_ROOT, OWNER, STRANGER, new_home
from cases.probes import read, survey
from cases.trees import FILES, make_tree, replace
from cases.waiting import wait_until
from harness.product import CACHE_ONLY

pytestmark = pytest.mark.skipif(not IS_ROOT, reason="only root can act as other users")

GROUP, MEMBER, OTHER_MEMBER = 65520, 65532, 65531
SHARE = f"--share={GROUP}"


@pytest.fixture
def home():
    with new_home() as made:
        made.groups = dict.fromkeys([OWNER, MEMBER, OTHER_MEMBER], [GROUP])
        made.umask = 0o077
        make_tree(made.path / "source", FILES)
        yield made


def larder(home, *args, **kwargs):
    return home.run("./larder", *args, **kwargs)


def fill(home, *flags, name="served", source="source", **kwargs):
    larder(home, "fill", source, home.path / name, *flags, **kwargs)
    return home.path / name


def can_read(home, user, prefix, wrapper=()):
    """Whether the cache alone gives that user all that the source has."""
    return home.run(*wrapper, "diff", "-r", "source", prefix, user=user, shimmed=True,
                    env=CACHE_ONLY, status=None).returncode == 0


def status(home, user):
    return json.loads(larder(home, "status", "--json", user=user).stdout)["datasets"]


def files_open_to(home, user, test="-readable"):
    found = home.run("find", *home.larder.drives, test, "-type", "f", user=user, status=None)
    return {os.path.relpath(path, home.path) for path in found.stdout.splitlines()}


@contextmanager
def paused_job(home, user, before, after, wrapper=()):
    """Runs one script, then the block, then the other, which must succeed."""
    with subprocess.Popen([*wrapper, "sh", "-ec", f"{before}; echo; read -r _; {after}"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          **home.options(True, user, CACHE_ONLY)) as job:
        assert job.stdout.readline() == b"\n"
        yield
        job.communicate(b"\n", timeout=60)
    assert job.returncode == 0


def test_members_can_read_it_and_strangers_cannot(home):
    prefix = fill(home, SHARE)
    assert can_read(home, MEMBER, prefix) and can_read(home, OTHER_MEMBER, prefix)
    assert [each["prefix"] for each in status(home, MEMBER)] == [str(prefix)]
    assert "No such file" in home.run("ls", prefix, user=STRANGER, shimmed=True, status=2).stderr
    assert status(home, STRANGER) == []
    assert files_open_to(home, STRANGER) == {"cache/cache"}


@pytest.mark.parametrize("umask", [0o077, 0])
def test_members_can_change_nothing(home, umask):
    home.umask = umask
    prefix = fill(home, SHARE)
    before = survey(home.larder.cache)
    assert can_read(home, MEMBER, prefix)
    for command in [["fill", prefix], ["evict", prefix], ["rm", prefix],
                    ["fill", "source", home.path / "another"]]:
        assert "denied" in larder(home, *command, user=MEMBER, status=1).stderr
    larder(home, "gc", "--idle=0", user=MEMBER, status=None)
    assert home.run("find", "cache", "-writable", user=MEMBER, status=None).stdout == ""
    assert survey(home.larder.cache) == before


def test_members_can_read_it_through_a_read_only_mount_at_another_path(home):
    prefix = fill(home, SHARE)
    script = f"""mkdir view && mount -o bind,ro cache view && ! test -w view
        LARDER_CACHE=$PWD/view exec setpriv --reuid={MEMBER} --regid={MEMBER} --groups={GROUP} "$@"
    """
    assert can_read(home, 0, prefix, ["unshare", "--mount", "sh", "-ec", script, "sh"])


@pytest.mark.parametrize("drives", [1, 3])
def test_what_a_refill_adds_is_shared_too(home, drives):
    prefix = fill(home, SHARE)
    home.larder.drives += [home.path / f"drive{number}" for number in range(1, drives)]
    for number in range(3):
        make_tree(home.path / "source", {f"{number}/{name}": FILES[name] for name in FILES})
        larder(home, "fill", prefix)
        assert can_read(home, MEMBER, prefix)
    larder(home, "evict", prefix)
    larder(home, "fill", prefix)
    assert can_read(home, MEMBER, prefix)
    assert {os.path.basename(path) for path in files_open_to(home, STRANGER)} == {
        "cache", *["cache-drives"] * (drives > 1)}


def test_sharing_can_begin_later_move_to_another_group_and_end(home):
    prefix = fill(home)
    assert not can_read(home, MEMBER, prefix)
    larder(home, "fill", prefix, SHARE)
    assert can_read(home, MEMBER, prefix)
    home.groups.update({OWNER: [GROUP, GROUP + 1], OTHER_MEMBER: [GROUP + 1]})
    larder(home, "fill", prefix, f"--share={GROUP + 1}")
    assert can_read(home, OTHER_MEMBER, prefix) and not can_read(home, MEMBER, prefix)
    larder(home, "fill", prefix, "--share=none")
    assert can_read(home, OWNER, prefix) and not can_read(home, OTHER_MEMBER, prefix)
    assert files_open_to(home, OTHER_MEMBER) <= {"cache/cache"}


def test_the_datasets_beside_it_stay_private(home):
    earlier = fill(home, name="earlier")
    fill(home, SHARE, name="shared")
    later = fill(home, name="later")
    assert not can_read(home, MEMBER, earlier) and not can_read(home, MEMBER, later)
    assert [path for path in files_open_to(home, MEMBER) if "shared" not in path] == ["cache/cache"]
    assert home.run("cat", "shared/dir/first", shimmed=True, user=MEMBER).stderr == ""


def test_it_cannot_be_shared_with_a_group_that_the_owner_is_not_in(home):
    result = larder(home, "fill", "source", "served", f"--share={GROUP + 1}", status=None)
    assert result.returncode != 0 and "group" in result.stderr


def test_each_user_has_counts_of_their_own(home):
    prefix = fill(home, SHARE)
    home.run("cat", prefix / "small", prefix / "small", user=MEMBER, shimmed=True)
    assert [status(home, user)[0]["hits"] for user in [OWNER, MEMBER, OTHER_MEMBER]] == [0, 2, 0]


def test_a_members_misses_use_their_own_credentials_and_are_not_kept(home, minio):
    source = f"s3://{minio.new_bucket(FILES)}"
    prefix = fill(home, SHARE, "--index-only", source=source, env=minio.env)
    compare = ["diff", "-r", "source", prefix]
    home.run(*compare, user=MEMBER, shimmed=True, env=minio.env)
    refused = home.run(*compare, user=OTHER_MEMBER, shimmed=True, status=2,
                       env={"AWS_ENDPOINT_URL": minio.url})
    assert "Input/output error" in refused.stderr
    assert status(home, OWNER)[0]["cached_bytes"] == 0

    home.run(*compare, shimmed=True, env=minio.env)
    wait_until(lambda: status(home, OWNER)[0]["cached_files"] == len(FILES))
    assert can_read(home, OTHER_MEMBER, prefix)


def test_a_members_job_protects_it_from_eviction(home):
    prefix = fill(home, SHARE)
    with paused_job(home, MEMBER, f"test -f {prefix}/small", f"diff -r source {prefix}"):
        larder(home, "gc", "--idle=0")
    larder(home, "gc", "--idle=0")
    assert status(home, OWNER)[0]["cached_bytes"] == 0


def test_a_members_job_sees_the_owners_refill(home):
    prefix = fill(home, SHARE)
    with paused_job(home, MEMBER, f"test -f {prefix}/small", f"test -f {prefix}/new"):
        replace(home.path / "source/new", b"new")
        larder(home, "fill", prefix)


def test_a_member_can_pin_it(home):
    prefix = fill(home, SHARE)
    with paused_job(home, MEMBER, ":", f"cp {prefix}/small copy", ["./larder", "run", "--pin"]):
        for content in [b"newer", b"newest"]:
            replace(home.path / "source/small", content)
            larder(home, "fill", prefix)
    assert read(home.path / "copy") == FILES["small"]


def test_a_members_write_in_place_reaches_the_source_with_a_warning(home):
    (home.path / "source/small").chmod(0o666)
    prefix = fill(home, SHARE, name="source")
    script = f"echo new >{prefix}/small && read -r line <{prefix}/small && echo $line"
    result = home.run("sh", "-c", script, user=MEMBER, shimmed=True)
    assert result.stdout == "new\n" and "until the next fill" in result.stderr
    larder(home, "fill", prefix)
    assert home.run("cat", prefix / "small", shimmed=True).stdout == "new\n"


def test_a_group_can_be_given_by_its_name(home):
    group = grp.getgrall()[-1]
    home.groups = dict.fromkeys([OWNER, MEMBER], [group.gr_gid])
    assert can_read(home, MEMBER, fill(home, f"--share={group.gr_name}"))
    assert [each["shared_with"] for each in status(home, MEMBER)] == [group.gr_name]


def test_a_fill_warns_of_a_directory_that_keeps_the_group_out(home):
    cache = home.path / "private" / "cache"
    result = larder(home, "fill", "source", home.path / "served", SHARE, "--cache", cache)
    assert f"no permission to enter '{cache.parent}'" in result.stderr


def test_a_members_read_counts_as_a_use(home):
    if os.statvfs(home.path).f_flag & os.ST_NOATIME:
        pytest.skip("the file system keeps no access times")
    prefix = fill(home, SHARE)
    assert status(home, OWNER)[0]["last_use"] is None
    assert can_read(home, MEMBER, prefix)
    assert status(home, OWNER)[0]["last_use"] is not None
