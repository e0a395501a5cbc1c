"""A dataset that its user reaches only through ACLs is served, and grants nothing more."""

import json
import os

import pytest

from cases.home import IS_ROOT, OWNER, STRANGER, new_home
from cases.trees import make_tree
from harness.product import SANITIZED, run

pytestmark = pytest.mark.skipif(not IS_ROOT, reason="files of another user need root")

GROUP = 65000
GRANTED = {"top": b"top ", "dir/inner": b"inner ", "dir/empty": b"", "dir/large": b"L" * (4 << 20)}
WITHHELD = {"dir/secret": b"secret", "dir/empty-secret": b"", "shut/inner": b"secret"}
# Prints, for each name, whether `access` and `open` let it be read.
PROBE = """import os, sys
for path in sys.argv[1:]:
    try:
        os.close(os.open(path, os.O_RDONLY))
        opens = True
    except PermissionError:
        opens = False
    print(os.access(path, os.R_OK), opens)"""


@pytest.fixture
def home():
    """Root owns the source, and its modes let nobody else in."""
    with new_home() as made:
        source = make_tree(made.path / "source", {**GRANTED, **WITHHELD})
        run(["chmod", "-R", "go=", source])
        for user in OWNER, STRANGER:
            run(["setfacl", "-m", f"user:{user}:rX", ".", "dir", *GRANTED], cwd=source)
        made.groups = {OWNER: [GROUP], STRANGER: [GROUP]}
        yield made


@pytest.fixture(params=["source", "mapped"], ids=["in_place", "mapped"])
def prefix(request, home):
    return home.fill(request.param)


def rights(home, prefix, names, **kwargs):
    said = home.run("/usr/bin/python3", "-c", PROBE, *(prefix / name for name in names), **kwargs)
    assert [line for line in said.stderr.splitlines() if "is gone" not in line] == []
    return dict(zip(names, said.stdout.splitlines()))


def serving(home, user):
    report = json.loads(home.run("./larder", "doctor", "--json", shimmed=True, user=user,
                                 env=SANITIZED, status=None).stdout)
    (check,) = (check for check in report["checks"] if check["check"] == "serving")
    return check


def test_what_the_fill_could_read_is_served_without_the_source(home, prefix):
    (home.path / "source").rename(home.path / "gone")

    assert home.run("cat", *(prefix / name for name in GRANTED), shimmed=True).stdout == \
        b"".join(GRANTED.values()).decode()
    assert "inner" in home.run("ls", prefix / "dir", shimmed=True).stdout.split()
    assert set(rights(home, prefix, ["", "dir", *GRANTED], shimmed=True).values()) == {"True True"}


def test_access_and_open_agree_with_the_source_on_every_name(home, prefix):
    names = ["", "dir", "shut", *GRANTED, *WITHHELD]
    at_source = rights(home, home.path / "source", names)

    assert [name for name in names if at_source[name] == "False False"] == ["shut", *WITHHELD]
    assert rights(home, prefix, names, shimmed=True) == at_source


@pytest.mark.parametrize("file", ["top", "dir/empty"])
@pytest.mark.parametrize("name", ["source", "mapped"])
def test_a_file_that_an_acl_withholds_is_refused_whatever_its_mode(home, name, file):
    (home.path / "source" / file).chmod(0o644)
    run(["setfacl", "-m", f"user:{OWNER}:---", home.path / "source" / file])

    assert rights(home, home.fill(name), [file], shimmed=True) == {file: "False False"}


def test_a_copy_keeps_the_acl_and_so_opens_nothing_to_the_group(home):
    prefix = home.fill("source")
    home.run("cp", "-a", prefix / "top", "plain")
    home.run("cp", "-a", prefix / "top", "served", shimmed=True)

    plain, served = (home.run("getfacl", "-c", name).stdout for name in ("plain", "served"))
    assert served == plain and "group::---" in plain


def test_doctor_does_not_take_a_withheld_file_for_a_fault_of_the_source(home):
    (home.path / "source/a-secret").write_bytes(b"secret")
    (home.path / "source/a-secret").chmod(0o600)
    run(["setfacl", "-x", f"user:{OWNER}", home.path / "source/dir"])
    home.fill("source")

    home.run("./larder", "doctor", shimmed=True, env=SANITIZED, status=0)


@pytest.mark.parametrize("name", ["source", "mapped"])
def test_a_file_that_is_not_cached_is_the_sources_to_judge(home, name):
    home.run("./larder", "fill", "--index-only", "source", home.path / name)

    assert rights(home, home.path / name, ["top", "dir/secret"], shimmed=True) == {
        "top": "True True", "dir/secret": "False False"}


def test_in_a_pool_a_miss_goes_through_the_agent_and_a_refusal_is_no_fault(home):
    token = {"LARDER_TOKEN": "0123456789abcdef"}
    home.run("./larder", "fill", "--index-only", "--peers=127.0.0.1:1", "--node=127.0.0.1:1",
             "source", env=token)

    assert rights(home, home.path / "source", ["dir/secret", "top"], shimmed=True, env=token) == {
        "dir/secret": "False False", "top": "True True"}
    assert home.larder.agents()


def test_the_fills_rights_are_not_those_of_a_user_that_it_shares_with(home):
    run(["setfacl", "-x", f"user:{STRANGER}", home.path / "source/dir"])
    home.run("./larder", "fill", "source", f"--share={GROUP}", status=None)

    assert rights(home, home.path / "source", ["top", "dir/inner"], shimmed=True,
                  user=STRANGER) == {"top": "True True", "dir/inner": "False False"}


def test_doctor_passes_the_user_who_filled_it(home, prefix):
    assert serving(home, OWNER)["verdict"] == "ok"


@pytest.mark.parametrize("opened", [[], [""], ["", "top", "dir"]],
                         ids=["at_the_root", "below_it", "at_a_file"])
def test_doctor_fails_a_user_whose_reads_would_go_to_the_source(home, opened):
    for name in opened:
        os.chmod(home.path / "source" / name, 0o755)
    home.run("./larder", "fill", "source", f"--share={GROUP}", status=None)

    check = serving(home, STRANGER)
    assert check["verdict"] == "fail" and "ACL" in check["finding"]
