"""Status, doctor and ls show the damage that a job has met."""

import json
import os
import re

import pytest

from cases import damage
from cases.large import flip
from harness import epochs
from harness.product import LARDER, run

NAMES = [f"dir/{number:04}-name" for number in range(1000)] + ["dir/0500-middle-name"]
JOBS = {"listing": 'ls "$0/dir"', "look-up": 'cd "$0" && stat "$@"'}


def gauges(larder):
    text = larder.command("status", "--prometheus").stdout
    found = dict(re.findall(r"^larder_dataset_(\w+){.*} (\d+)$", text, re.M))
    return int(found["readable"]), int(found["damage_reports"])


def flip_middle_of_index(larder):
    """A second call undoes the first."""
    index = larder.dataset_dir() / "index"
    flip(index, index.read_bytes().index(b"middle") + len("middle"))


def meet_damage(data, job="listing"):
    result = run(["sh", "-c", JOBS[job], data.prefix, *NAMES], status=None,
                 env=data.larder.shim_env())
    assert "cannot read the index" in result.stderr


@pytest.fixture
def damaged(origin):
    origin.put(dict.fromkeys(NAMES, b""))
    origin.fill()
    flip_middle_of_index(origin.larder)
    return origin


@pytest.mark.parametrize("job", JOBS)
def test_an_index_that_a_job_found_damaged_is_unreadable_until_it_is_rebuilt(damaged, larder, job):
    meet_damage(damaged, job)
    assert gauges(larder) == (0, 1) and "damaged" in larder.status(damaged.prefix)["error"]

    refused = larder.command("fill", "--no-list", damaged.prefix, status=1)
    assert "no undamaged index" in refused.stderr and gauges(larder) == (0, 1)
    assert "filling it afresh" in damaged.fill()["messages"]
    assert gauges(larder) == (1, 0)


def test_a_fill_clears_the_report_of_an_index_that_proves_sound(damaged, larder):
    meet_damage(damaged)
    flip_middle_of_index(larder)
    assert damaged.fill("--no-list")["messages"] == "" and gauges(larder) == (1, 0)


def test_doctor_and_ls_say_what_to_do_about_a_damaged_index(damaged, larder):
    result = run([LARDER, "doctor", "--json"], status=1, env=larder.shim_env())
    (failure,) = (it for it in json.loads(result.stdout)["checks"] if it["verdict"] == "fail")
    assert failure["finding"] == f"the index of '{damaged.prefix}' is damaged"
    assert "larder verify --repair" in failure["remedy"]
    listing = larder.command("ls", "--recursive", damaged.prefix, status=1)
    assert "damaged or cut short (run 'larder verify --repair')" in listing.stderr


def test_damaged_files_are_counted_until_the_next_fill(origin, larder):
    files = {name: os.urandom(3000) for name in epochs.files(3, 1)}
    origin.put(files)
    origin.fill()
    assert gauges(larder) == (1, 0)
    for content in list(files.values())[:2]:
        damage.flip_packed(larder, content)
    larder.shimmed("cksum", *(origin.prefix / name for name in [*files, *files]))

    assert gauges(larder) == (1, 2)
    assert "  damage     2 reports since the last fill\n" in larder.command("status").stdout
    assert origin.fill("--no-list")["fetched_files"] == 2 and gauges(larder) == (1, 0)
