"""What the shim asks of the kernel, as strace shows it."""

import re

import pytest

from cases.runner import CASES, SIZES, Case, Stage, cases_in
from cases.trees import make_bulk
from harness.product import PROGRAMS, run


def trace(stage, command, cwd, options=()):
    """The system calls of a command under the shim, with the paths of their descriptors."""
    settings = [f"--env={name}={value}" for name, value in stage.env().items()
                if name.startswith(("LARDER_", "LD_PRELOAD", "ASAN_"))]
    run(["strace", "--follow-forks", "--decode-fds=path", "--output=trace", *options, *settings,
         *command], cwd=cwd)
    return (cwd / "trace").read_text(errors="replace").splitlines()


def trace_case(stage, case, cwd):
    return trace(stage, [CASES, stage.root, *case.arguments], cwd)


def calls_below(root, calls):
    """Leaves out the calls that merely carry a path: as an argument of a program, or as output."""
    return [call for call in calls
            if f"{root}/" in call and not re.match(r"\d+ +(execve|write)\(", call)]


def is_check_of_large_file(call):
    return "statx(" in call and f'/sizes/{SIZES["large"]}"' in call


def copies(calls):
    return [call for call in calls if "memfd_create(" in call]


@pytest.fixture(scope="module")
def in_place(tmp_path_factory):
    stage = Stage(tmp_path_factory.mktemp("in_place"), "in_place")
    make_bulk(stage.source)
    return stage.with_standard_tree()


@pytest.fixture(scope="module")
def immutable(tmp_path_factory):
    return Stage(tmp_path_factory.mktemp("immutable"), "immutable").with_standard_tree()


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    return Stage(tmp_path_factory.mktemp("mapped"), "mapped").with_standard_tree()


@pytest.mark.parametrize("command", [
    ["ls", "-lR"],
    ["find", "-type", "f", "-size", "+1"],
    ["grep", "-rcv", "absent"],
    ["/usr/bin/python3", "-c", "import os, sys\n"
     "for top, _, names in os.walk(sys.argv[1]):\n"
     "    for name in names: os.stat(f'{top}/{name}'), open(f'{top}/{name}', 'rb').read()"],
], ids=["ls", "find", "grep", "python"])
def test_listing_and_reading_only_check_a_large_file(in_place, command, tmp_path):
    path = in_place.root / "sizes"
    command = [command[0], path, *command[1:]] if command[0] == "find" else [*command, path]
    calls = calls_below(in_place.root, trace(in_place, command, tmp_path))
    reads = command[0] not in ("ls", "find")
    assert [is_check_of_large_file(call) for call in calls] == [True] * reads


def test_the_trace_would_show_a_call_below_the_prefix(in_place, tmp_path):
    command = ["env", "LARDER_DISABLE=1", "ls", in_place.root / "sizes"]
    assert calls_below(in_place.root, trace(in_place, command, tmp_path))


@pytest.mark.parametrize("case", cases_in("loaders"), ids=str)
def test_a_loader_only_checks_a_large_file(in_place, immutable, case, tmp_path):
    # HDF5 takes a lock, which has to reach a source that others may write.
    stage = immutable if "hdf5" in case.name else in_place
    calls = calls_below(stage.root, trace_case(stage, case, tmp_path))
    assert [call for call in calls if not is_check_of_large_file(call)] == []


@pytest.mark.parametrize("case", cases_in("loaders"), ids=str)
def test_a_loader_makes_no_copy(mapped, case, tmp_path):
    assert copies(trace_case(mapped, case, tmp_path)) == []


def test_only_a_file_below_4_mib_is_copied_when_it_escapes(mapped, tmp_path):
    small, large = (Case("processes", "a_half_read_file_continues_after_fork_and_exec", size)
                    for size in ["small", "large"])
    assert copies(trace_case(mapped, small, tmp_path))
    assert not copies(trace_case(mapped, large, tmp_path))


def test_a_program_that_uses_no_dataset_opens_no_index_and_starts_no_thread(mapped, tmp_path):
    calls = trace(mapped, ["cat", "/etc/passwd"], tmp_path)
    assert [call for call in calls if re.search(r"/index\b|/packs/|liblmdb|clone", call)] == []


def test_a_file_that_the_shim_maps_has_no_holes_where_fallocate_is_missing(tmp_path):
    stage = Stage(tmp_path, "mapped").with_standard_tree()
    (counts,) = stage.larder.cache.glob("run/*/*.usage")
    size = counts.stat().st_size
    counts.unlink()
    calls = trace(stage, ["cat", stage.root / "lines"], tmp_path,
                  ["--inject=fallocate:error=EOPNOTSUPP"])

    assert [call for call in calls if "fallocate(" in call]
    assert counts.stat().st_size == size <= counts.stat().st_blocks * 512


@pytest.mark.parametrize("work, size", [("open-fstat-read-close", 3000), ("stdio", 20000)])
def test_a_file_costs_one_system_call(mapped, work, size, tmp_path):
    def count(files):
        (tmp_path / "paths").write_text(f"{mapped.root}/sizes/{size}\n" * files)
        calls = trace(mapped, ["sh", "-c", f'exec "$0" {work} 0 <paths', PROGRAMS / "bench_reader"],
                      tmp_path)
        return len(calls), sum("pread64(" in call or "preadv2(" in call for call in calls)

    (calls, reads), (more_calls, more_reads) = count(100), count(1100)
    assert more_reads - reads == 1000
    # The rest read the paths, and look for a new fill each second.
    assert more_calls - calls < 1200
