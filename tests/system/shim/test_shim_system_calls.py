"""No system call that takes a path or a descriptor goes past syscall() without a decision."""

import re
from pathlib import Path

import pytest

from cases.runner import SIZES, Case, Stage
from harness.product import ROOT, run


def lists():
    text = re.sub(r"#.*", "", Path(__file__).with_name("system_calls.txt").read_text())
    return {name: body.split() for name, body in re.findall(r"\[(.*)\]([^[]*)", text)}


@pytest.mark.full
def test_each_call_in_this_machines_headers_is_in_one_list():
    macros = run(["cpp", "-dM", "-include", "asm/unistd.h", "/dev/null"]).stdout
    known = set(re.findall(r"#define __NR_(\w+) ", macros)) - {"syscalls", "arch_specific_syscall"}
    listed = [call for calls in lists().values() for call in calls]

    assert len(known) > 250 and known - set(listed) == set()
    assert len(listed) == len(set(listed))


def test_the_shim_has_a_case_for_just_the_calls_that_it_is_said_to_answer():
    source = "".join(path.read_text() for path in ROOT.glob("shim/libc/syscall*.c"))

    assert set(re.findall(r"case (?:SYS|LINUX)_(\w+):", source)) == set(lists()["answered"])


@pytest.mark.parametrize("placement", ["immutable", "mapped"])
def test_an_open_with_o_emptypath_gives_the_descriptors_file_again(placement, tmp_path):
    stage = Stage(tmp_path, placement).with_standard_tree()
    for size in SIZES:
        stage.check(Case("openat2", "reopener_by_empty_path", size), tmp_path)
