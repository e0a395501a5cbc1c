"""The shim starts in any host: beside other allocators, before its constructor, in sanitizers."""

import os

import pytest

from cases.runner import Case, Stage, cases_in
from harness.product import BUILD, PROGRAMS, ROOT, SANITIZER_RUNTIME, SHIM, run

pytestmark = pytest.mark.slow

ALLOCATORS = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"]
EARLY = PROGRAMS / "libearly.so"
THREADS = Case("concurrency", "many_threads_read_at_once_from_the_first_access_on")
FORKS = Case("concurrency", "a_thousand_forks_under_reading_threads_give_no_hang_and_no_wrong_byte")

# These tests choose what is loaded first, which a sanitized shim leaves no room for.
__test__ = not SANITIZER_RUNTIME

each_order = pytest.mark.parametrize("order", ["{other}:{shim}", "{shim}:{other}"])


def preload(order, other):
    return {"LD_PRELOAD": order.format(shim=SHIM, other=other)}


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    return Stage(tmp_path_factory.mktemp("stage"), "mapped").with_standard_tree()


@each_order
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_another_allocator_may_be_loaded_before_or_after(stage, allocator, order, tmp_path):
    for case in [THREADS, *cases_in("streams", "walks")]:
        stage.check(case, tmp_path, env=preload(order, allocator))


@pytest.mark.full
@each_order
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_another_allocator_survives_repeated_starts_and_forks(stage, allocator, order, tmp_path):
    for case in [THREADS] * 50 + [FORKS] * 3:
        stage.check(case, tmp_path, env=preload(order, allocator))


@each_order
@pytest.mark.parametrize("repeats", [5, pytest.param(500, marks=pytest.mark.full)])
def test_the_constructor_of_another_library_reads_on_several_threads(stage, order, repeats):
    env = {**preload(order, EARLY), "EARLY_FILE": str(stage.root / "lines")}
    for _ in range(repeats):
        assert stage.larder.shimmed("true", env=env).stdout == "first " * 8


def test_bash_with_its_own_getenv_finds_the_cache(stage):
    script = f'read -r line <{stage.root}/lines; cd {stage.root}/dir; echo "$line" *'
    assert stage.larder.shimmed("bash", "-c", script).stdout == "first line file sub\n"


@pytest.mark.parametrize("theme", ["aliases", "streams", "directories", "loaders"])
def test_a_host_built_with_address_sanitizer_runs(stage, theme, tmp_path_factory):
    for case in cases_in(theme):
        stage.check(case, tmp_path_factory.mktemp("cwd"), command=[PROGRAMS / "cases-address"],
                    env={"ASAN_OPTIONS": "detect_leaks=0"})


@pytest.fixture(scope="module")
def thread_build():
    """The shim and a host, both built with ThreadSanitizer."""
    build = BUILD / "thread"
    run(["make", f"--jobs={os.cpu_count()}", "SANITIZE=thread", f"BUILD={build}",
         build / "liblarder.so", build / "programs/cases-thread"], cwd=ROOT, timeout=900)
    return build


@pytest.mark.parametrize("case", [
    case if case == THREADS else pytest.param(case, marks=pytest.mark.full)
    for case in cases_in("concurrency")], ids=str)
def test_thread_sanitizer_finds_no_race(stage, thread_build, case, tmp_path):
    # Its fixed memory layout does not survive the randomization of recent kernels.
    host = ["setarch", "--addr-no-randomize", "env", f"LD_PRELOAD={thread_build / 'liblarder.so'}",
            thread_build / "programs/cases-thread"]
    # A forked child never joins the threads of its parent. And the symbolizer would call the
    # shim's instrumented mmap before the sanitizer is ready for it.
    env = {"LD_PRELOAD": "", "TSAN_OPTIONS": "report_thread_leaks=0 symbolize=0"}
    stage.check(case, tmp_path, command=host, env=env)


@pytest.fixture(scope="module")
def portable_shim():
    """The shim as other processors get it, without the code that is specific to x86-64."""
    shim = BUILD / "portable" / "liblarder.so"
    run(["make", f"--jobs={os.cpu_count()}", "CPPFLAGS=-DSHIM_PORTABLE", f"BUILD={shim.parent}",
         shim], cwd=ROOT, timeout=900)
    return shim


@pytest.mark.parametrize("case", cases_in("aliases", "processes", "loaders"), ids=str)
def test_the_portable_build_holds_that(stage, portable_shim, case, tmp_path):
    stage.check(case, tmp_path, env={"LD_PRELOAD": str(portable_shim)})
