"""Each command that tells what is cached allows for a large file that is cached in part."""

import json
import os

import pytest

from cases.large import MIB, stored_spans
from harness.product import LARDER, run

SIZE = 20 * MIB


@pytest.fixture
def data(origin):
    origin.put({"large": os.urandom(SIZE), "small": bytes(1024)})
    return origin


def fill(data, *flags):
    return data.larder.command("fill", data.address, data.prefix, *flags).stdout


def fill_in_part(data):
    """Returns the fill's summary, and how many MiB of the large file it has stored."""
    summary = fill(data, "--max-size=8M")
    spans = len(stored_spans(data.larder))
    assert 0 < spans < 8
    return summary, spans


def test_the_fill_gives_the_parts_apart_from_the_files(data):
    summary, spans = fill_in_part(data)
    assert f"fetched 1 file, 1.0 KiB, and parts of large files, {spans}.0 MiB, in " in summary
    assert f"fetched 1 file, {20 - spans}.0 MiB in " in fill(data)


def test_status_says_that_there_are_parts_for_as_long_as_there_are(data, larder):
    fill_in_part(data)
    assert "1 file, 1.0 KiB (0.0%), and parts of large files\n" in larder.command("status").stdout
    larder.command("evict", data.prefix)
    assert "0 files, 0 B (0.0%)\n" in larder.command("status").stdout


def test_ls_gives_the_cached_bytes_of_each_file(data, larder):
    _, spans = fill_in_part(data)
    found = json.loads(larder.command("ls", "--json", data.prefix).stdout)
    assert [(it["cached"], it["cached_bytes"]) for it in found] == [
        (False, spans * MIB), (True, 1024)]


def test_doctor_counts_a_part_once_and_not_as_coming_from_the_source(data, larder):
    os.link(data.root / "large", data.root / "link")
    _, spans = fill_in_part(data)
    said = run([LARDER, "doctor"], env=larder.shim_env()).stdout
    assert f"{spans}.0 MiB is cached in parts, and a job gets the other {20 - spans}.0 MiB" in said


def test_the_report_of_a_job_does_not_deny_that_parts_were_served(data, larder):
    fill_in_part(data)
    said = larder.command("run", "--report", "cksum", data.prefix / "large").stderr
    assert "apart from any cached parts" in said and "nothing was served" not in said
