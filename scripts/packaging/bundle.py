"""Copies the libraries that a program takes from a conda environment, with their licences."""

import argparse
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

Package = dict[str, Any]


def libraries_of(program: Path, sysroot: Path, environment: Path) -> list[Path]:
    """Asks the old glibc's own loader, which also finds any symbol that it could not supply."""
    search = f"{sysroot}/lib64:{environment}/lib"
    trace = subprocess.run(
        [sysroot / "lib64/ld-linux-x86-64.so.2", "--library-path", search, program], text=True,
        env={"LD_TRACE_LOADED_OBJECTS": "1", "LD_BIND_NOW": "1", "LD_WARN": "1"},
        capture_output=True)
    if trace.returncode or trace.stderr or "not found" in trace.stdout:
        sys.exit(f"larder: '{program}' does not load on the glibc in '{sysroot}':\n"
                 f"{trace.stderr}{trace.stdout}")
    paths = [Path(path) for path in re.findall(r" => (/.*) \(0x", trace.stdout)]
    return [path for path in paths if not path.resolve().is_relative_to(sysroot)]


def owners(environment: Path) -> dict[Path, Package]:
    packages = (json.loads(path.read_text()) for path in environment.glob("conda-meta/*.json"))
    return {environment / name: package for package in packages for name in package["files"]}


def copy_licences(package: Package, target: Path) -> None:
    """They are in micromamba's own copy of a package. GCC's libraries have theirs under share/."""
    top = Path(package["extracted_package_dir"])
    sources = list(top.glob("*/licenses"))
    if not sources:
        sys.exit(f"larder: cannot find the licence of {package['name']} in '{top}' "
                 "(run 'make clean' if micromamba's cache has been cleared)")
    for source in sources:
        shutil.copytree(source, target / package["name"], copy_function=shutil.copyfile,
                        dirs_exist_ok=True)


def bundle(program: Path, sysroot: Path, environment: Path, tree: Path) -> None:
    owner_of = owners(environment)
    packages = {}
    (tree / "lib").mkdir(parents=True)
    for library in libraries_of(program, sysroot, environment):
        package = owner_of.get(library.resolve())
        if not package:
            sys.exit(f"larder: '{library}' is this machine's own "
                     "(add its package to scripts/packaging/conda/libraries.txt)")
        shutil.copyfile(library, tree / "lib" / library.name)
        packages[package["name"]] = package

    licences = tree / "share/doc/larder/licenses"
    for package in packages.values():
        copy_licences(package, licences)
    (licences / "INDEX").write_text("".join(
        "{name}\t{version}\t{build}\t{license}\n".format_map(packages[name])
        for name in sorted(packages)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["program", "sysroot", "environment", "tree"]:
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    bundle(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
