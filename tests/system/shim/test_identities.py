"""A container may run the job as root, or give the cache's owner another id."""

import pytest

from cases.home import IS_ROOT, OWNER, new_home
from cases.trees import make_bulk, make_tree
from cases.waiting import wait_until
from harness.product import run

pytestmark = [pytest.mark.slow,
              pytest.mark.skipif(not IS_ROOT, reason="files of another user need root")]

AS_FAKE_ROOT = ["unshare", "--map-root-user"]


@pytest.fixture
def home():
    """A sample changes after the fill, so that "listed" can only come from the cache."""
    with new_home() as made:
        source = make_tree(made.path / "source", {"file": b"listed", "output": b"listed"})
        make_bulk(source)
        run(["chown", "-R", str(OWNER), source])
        made.fill("source")
        (source / "file").write_bytes(b"source")
        yield made


def files_of_others(home):
    return run(["find", home.larder.cache / "datasets", home.larder.cache / "leases",
                "!", "-uid", str(OWNER)]).stdout


@pytest.mark.parametrize("wrapper, user", [([], 0), (AS_FAKE_ROOT, OWNER)], ids=["root", "fake"])
def test_the_job_is_served_in_place_and_its_writes_reach_the_owner(home, wrapper, user):
    job = home.run(*wrapper, "sh", "-c", "cat source/file; echo written >source/output",
                   shimmed=True, user=user)

    assert (job.stdout, job.stderr) == ("listed", "")
    assert home.run("cat", "source/output", shimmed=True).stdout == "written\n"


def test_a_fill_in_a_user_namespace_serves_the_same_user_outside(home):
    home.run("rm", "-r", home.larder.cache)
    home.run(*AS_FAKE_ROOT, "./larder", "fill", "source")
    (home.path / "source/file").write_bytes(b"later")

    assert home.run("cat", "source/file", shimmed=True).stdout == "source"


@pytest.mark.parametrize("command", [["fill"], ["verify", "--repair"]], ids=["fill", "repair"])
def test_root_does_not_write_what_the_owner_could_not_read(home, command):
    result = home.run("./larder", *command, "source", user=0, status=1)

    assert f"it belongs to user {OWNER}" in result.stderr and files_of_others(home) == ""


@pytest.mark.parametrize("command", [["evict", "source"], ["gc", "--idle=0s"]], ids=["evict", "gc"])
def test_the_owner_fills_again_after_root_has_made_room(home, command):
    home.run("./larder", *command, user=0)
    home.run("./larder", "fill", "source")

    assert home.run("./larder", "verify").returncode == 0 and files_of_others(home) == ""


def test_a_miss_of_roots_job_is_read_and_not_kept(home):
    home.run("tar", "cf", "files.tar", "-C", "source", "file")
    home.run("./larder", "fill", "files.tar", home.path / "mapped")
    home.run("./larder", "evict", home.path / "mapped")

    assert home.run("cat", home.path / "mapped/file", shimmed=True, user=0).stdout == "source"
    assert home.larder.agents()
    wait_until(lambda: not home.larder.agents())
    assert files_of_others(home) == ""
