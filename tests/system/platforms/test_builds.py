"""Larder builds, without a warning, with the compilers and on the systems that its users have."""

import os
import re
import shutil
import tempfile
from contextlib import contextmanager
from functools import partial

import pytest

from cases.runner import PLACEMENTS, Stage, cases_in
from differential.trial import BUILDS, MODES, compare
from harness import debian
from harness.conda import MINIO, RCLONE, Environment
from harness.downloads import DOWNLOADS, directory_for, make_once
from harness.installed import Installed, make
from harness.product import BUILD, ROOT, SANITIZER_RUNTIME, SHIM, plain_env, run

__test__ = not SANITIZER_RUNTIME
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap needs root")

# The GCC of each Ubuntu release, and how far that release fortifies programs by default.
UBUNTU = {"22.04": (11, 2), "24.04": (13, 3), "26.04": (15, 3)}


def conda_gcc(version):
    """It takes this machine's headers and libraries, and not those that come with it."""
    gcc = Environment(f"gcc{version}", f"gcc_linux-64={version}", "sysroot_linux-64=2.34")
    libraries = "/usr/lib/x86_64-linux-gnu"
    return (f"{gcc.program('x86_64-conda-linux-gnu-gcc')} --sysroot=/ "
            f"-idirafter /usr/include/x86_64-linux-gnu -B{libraries} -L{libraries} "
            f"-Wl,-rpath-link,{libraries}")


def build_and_try(name, tmp_path, *settings):
    """A compiler may also take liberties with the shim, so it is held to the differential test."""
    tree = tmp_path / "tree"
    result = make("install", f"PREFIX={tree}", "WERROR=1", *settings, build=BUILD / name)

    assert result.stderr == ""
    for mode in MODES:
        compare(tmp_path / "trials", mode, range(2), product=partial(Installed, tree))


@pytest.mark.full
@pytest.mark.parametrize("release", UBUNTU)
def test_it_builds_and_works_with_the_compiler_of_ubuntu(release, tmp_path):
    version, level = UBUNTU[release]
    build_and_try(f"gcc{version}", tmp_path, f"CC={conda_gcc(version)}",
                  f"CPPFLAGS=-D_FORTIFY_SOURCE={level}",
                  "CFLAGS=-O2 -fstack-protector-strong -fcf-protection -Wformat-security")


@pytest.mark.full
def test_it_builds_and_works_with_clang(tmp_path):
    build_and_try("clang", tmp_path, "CC=clang")


def compile_with_header(tmp_path, header, *settings):
    """Builds the one object that uses LMDB, with these lines after LMDB's own header."""
    (tmp_path / "lmdb.h").write_text(f"#include_next <lmdb.h>\n{header}\n")
    build = tmp_path / "build"
    return make(f"CPPFLAGS=-I{tmp_path}", *settings,
                os.path.relpath(build / "obj/cachestore/indexer/lmdb_builder.o", ROOT),
                build=build, status=None)


@pytest.mark.parametrize("werror, status", [("", 0), ("1", 2)])
def test_a_warning_stops_only_the_projects_own_checks(tmp_path, werror, status):
    result = compile_with_header(tmp_path, "static int unused(void) { return 0; }",
                                 f"WERROR={werror}")

    assert result.returncode == status and "unused" in result.stderr


@pytest.mark.parametrize("version", ["1.0.0", "0.9.90"])
def test_an_lmdb_with_other_pages_stops_the_build_by_name(tmp_path, version):
    result = compile_with_header(tmp_path, "\n".join(
        f"#undef MDB_VERSION_{part}\n#define MDB_VERSION_{part} {number}"
        for part, number in zip(["MAJOR", "MINOR", "PATCH"], version.split("."))))

    assert result.returncode != 0
    assert re.search(rf"Larder needs LMDB 0\.9.*LMDB {version}", result.stderr)


def copy_checkout(target):
    files = run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"],
                cwd=ROOT, env=os.environ).stdout
    target.mkdir(parents=True)
    run(["sh", "-ec", 'tar --null --files-from=- --create | tar --extract --directory="$0"',
         target], cwd=ROOT, input=files)


def bootstrap_newest(root):
    """A mirror that lags may have let the index of a suite expire, and then apt refuses it."""
    for suite in debian.SUITES:
        debian.bootstrap(root, suite)
        if run([*debian.inside(root), "apt-get", "update"], status=None).returncode == 0:
            return
        shutil.rmtree(root)
    raise OSError("apt works in no suite of Debian")


@contextmanager
def removing(directory):
    try:
        yield directory
    finally:
        run(["rm", "-rf", "--one-file-system", directory], timeout=600)


@pytest.mark.full
@needs_root
def test_the_readmes_commands_work_in_a_fresh_root_of_the_newest_debian(tmp_path):
    commands = re.findall(r"^    (scripts/\w+) +#", (ROOT / "README.md").read_text(), re.M)
    assert commands == ["scripts/demo", "scripts/test"]
    # The root has no micromamba, so it gets the servers from this machine's downloads.
    MINIO.program("minio")
    RCLONE.program("rclone")
    env = {**plain_env(), "PATH": debian.SYSTEM_PATH, "XDG_CACHE_HOME": str(DOWNLOADS.parent),
           "TMPDIR": "/tmp", "CI": "true", "WERROR": "1", "MAKEFLAGS": ""}

    with removing(tmp_path / "root") as root:
        bootstrap_newest(root)
        copy_checkout(root / "src/larder")
        # As in any container, a package must not start its server.
        (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
        (root / "usr/sbin/policy-rc.d").chmod(0o755)
        demo, tests = (run([*debian.inside(root, DOWNLOADS), f"/src/larder/{command}"], env=env,
                           timeout=3600) for command in commands)

    assert "checksums still match" in demo.stdout and " passed" in tests.stdout


@pytest.fixture(scope="module")
def unstable_build():
    """By Debian's newest compiler and glibc. debootstrap installs them, so apt is not needed.

    The test programs name that glibc's loader, so they run on it outside the root too.
    """
    packages = debian.packages_in("BUILD_PACKAGES")
    root, build = directory_for("debian", "unstable", packages), BUILD / "unstable"
    make_once(root, lambda: debian.bootstrap(root, "unstable", packages))
    libraries = root / "usr/lib/x86_64-linux-gnu"
    flags = (f"-Wl,--dynamic-linker={libraries}/ld-linux-x86-64.so.2 "
             f"-Wl,--disable-new-dtags,-rpath={libraries}")
    result = run([*debian.inside(root, ROOT), "make", "--silent", f"--jobs={os.cpu_count()}",
                  "WERROR=1", f"BUILD={build}", f"PROGRAM_FLAGS={flags}", "all",
                  *(build / "programs" / name for name in ["cases", *BUILDS])],
                 cwd=ROOT, env={"PATH": debian.SYSTEM_PATH}, timeout=1800)
    assert result.stderr == ""
    return build


@pytest.mark.full
@needs_root
@pytest.mark.parametrize("placement", PLACEMENTS)
def test_the_functions_of_the_newest_glibc_hold(unstable_build, placement, tmp_path):
    """With its own shim, and with this machine's, which is what a container would be given."""
    stage = Stage(tmp_path, placement).with_standard_tree()
    for shim in unstable_build / SHIM.name, SHIM:
        for case in cases_in("new_glibc", "aliases", "directories", "streams", "walks"):
            stage.check(case, tempfile.mkdtemp(dir=tmp_path), [unstable_build / "programs/cases"],
                        env={} if placement == "real" else {"LD_PRELOAD": str(shim)})


@pytest.mark.full
@needs_root
@pytest.mark.parametrize("mode", MODES, ids=str)
def test_random_calls_give_the_same_answers_on_the_newest_glibc(unstable_build, mode, tmp_path):
    compare(tmp_path, mode, range(8), programs=unstable_build / "programs")
