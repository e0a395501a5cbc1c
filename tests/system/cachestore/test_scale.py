"""What a dataset costs does not grow with its names, or only as much as is stated.

Whoever scans an index has it resident, so memory shows that without a clock.
"""

import shutil

import pytest

from cases.waiting import wait_until
from harness import epochs
from harness.nginx import Nginx
from harness.product import LARDER, PROGRAMS, SANITIZER_RUNTIME, run
from harness.scale import Crowd, peak_memory

pytestmark = pytest.mark.slow

# A sanitizer's own memory would hide the product's.
__test__ = not SANITIZER_RUNTIME

# The kernel may map 2 MiB of a file at a time, and a look-up touches a dozen places.
SLACK = 32 << 20


def built(directory, count):
    crowd = Crowd(directory, count)
    crowd.build()
    return crowd


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return built(tmp_path_factory.mktemp("few"), 1000)


@pytest.fixture(scope="module",
                params=[1_000_000, pytest.param(20_000_000, marks=pytest.mark.full)])
def many(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("many")
    yield built(directory, request.param)
    shutil.rmtree(directory)


def status_memory(larder):
    return peak_memory([LARDER, "status"], larder.tool_env())


def test_a_file_takes_at_most_72_bytes(many):
    assert 36 < many.bytes_a_file() <= 72


def test_its_names_are_found_and_the_crowded_directory_is_listed_whole(many):
    paths = "".join(f"{many.prefix}/{name}\n" for name in many.names)
    assert many.larder.shimmed(PROGRAMS / "bench_reader", "stat", "1", input=paths).stderr == ""
    listed = many.larder.shimmed("sh", "-c", 'ls -U "$0" | wc -l', many.prefix / "half")
    assert int(listed.stdout) == many.count // 2


def test_a_first_open_reads_no_more_of_a_large_index(few, many):
    small, large = (peak_memory(crowd.first_open(), crowd.larder.shim_env())
                    for crowd in (few, many))
    assert large < small + SLACK


def test_the_shim_keeps_under_2_mb_of_its_own(few, many):
    small, large = few.shim_memory()[0], many.shim_memory()[0]
    assert 0 < large < 2_000_000 and large < small + (256 << 10)


def test_status_reads_no_more_of_a_large_index(few, many):
    assert status_memory(many.larder) < status_memory(few.larder) + SLACK


def test_status_scans_when_it_has_no_count_and_that_would_show(few, many):
    tally = many.larder.dataset_dir() / "tally"
    aside = tally.rename(tally.with_suffix(".aside"))
    try:
        assert status_memory(many.larder) > status_memory(few.larder) + SLACK
    finally:
        aside.rename(tally)


def test_status_keeps_count_without_a_scan_while_misses_and_fills_store(few, larder, tmp_path):
    files, prefix = epochs.files(20, 1 << 16), tmp_path / "data"
    manifest = run([PROGRAMS / "many_names", "1000000"]).stdout
    (tmp_path / "manifest").write_text(manifest + "".join(f"{name},65536\n" for name in files))
    for name, content in files.items():
        (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "site" / name).write_bytes(content)
    names, most = list(files), status_memory(few.larder) + SLACK

    with Nginx(tmp_path / "nginx", f"root {tmp_path}/site;") as site:
        larder.fill(site.url, prefix, "--manifest", tmp_path / "manifest", "--index-only")
        assert larder.read(prefix, names[:10]) == {"right": 10}
        wait_until(lambda: larder.status(prefix)["cached_files"] == 10)
        assert status_memory(larder) < most

        # With a window of one file, it stores that and then waits for a job.
        (tmp_path / "order").write_text("\n".join(names[10:]))
        with larder.started("fill", prefix, "--no-list", "--order", tmp_path / "order", "--follow",
                            "--window=64K"):
            wait_until(lambda: larder.status(prefix)["cached_files"] == 11)
            assert status_memory(larder) < most
