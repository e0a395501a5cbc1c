"""What a fill shows while it runs, and when it ends."""

import fcntl
import os
import pty
import re
import struct
import termios

import pytest

from harness import trees
from harness.faults import Fault
from harness.mapped import Mapped

ERASE_LINE = "\r\033[K"
NINE_OF_TEN = r"fetched 9/10 files, 9\.0 KiB/10\.0 KiB, [\d.]+ \w+/s, [\w. ]+ left"


@pytest.fixture
def data(larder, tmp_path):
    data = Mapped(larder, tmp_path)
    data.write({**trees.numbered(9, 1024), "stuck": 1024})
    return data


@pytest.fixture
def stall():
    with Fault("read", "hold", path="source/stuck") as fault:
        yield fault


def read_terminal(fd):
    try:
        return os.read(fd, 4096).decode()
    except OSError:  # the other side is closed
        return ""


def screen_of_fill(data, stall, columns, awaited):
    """All that a fill writes to a terminal. It stalls until it has shown what is awaited."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    with data.filling("--io=threads", stderr=theirs, **stall.launch) as fill:
        os.close(theirs)
        screen = ""
        while text := read_terminal(ours):
            screen += text
            if re.search(awaited, screen):
                stall.release()
        assert fill.wait() == 0
    os.close(ours)
    return screen


def test_a_terminal_gets_a_bar_that_is_erased_at_the_end(data, stall):
    screen = screen_of_fill(data, stall, 100, "9/10 files")
    assert re.search(r"\[#+-+\] " + NINE_OF_TEN, screen)
    assert screen.endswith(ERASE_LINE) and "\n" not in screen


def test_the_bar_never_wraps_on_a_narrow_terminal(data, stall):
    screen = screen_of_fill(data, stall, 30, "9/10 files")
    assert max(map(len, screen.split(ERASE_LINE))) == 29


def test_a_log_gets_plain_lines(data, stall):
    with data.filling("--io=threads", "--progress-interval=0.01", **stall.launch) as fill:
        lines = (line for line in fill.stderr if "9/10" in line)
        for _ in range(2):
            assert re.fullmatch(f"larder: {NINE_OF_TEN}\n", next(lines))
        stall.release()
        assert ERASE_LINE not in fill.stderr.read()
        assert fill.wait() == 0


def test_a_long_listing_shows_progress_too(data):
    with Fault("list", "hold") as fault:
        with data.filling("--progress-interval=0.01", **fault.launch) as fill:
            assert fill.stderr.readline() == "larder: listed 0 files, 0 B, 0 files/s\n"


def test_the_summary_is_one_line_on_stdout(data):
    assert re.fullmatch(
        re.escape(f"{data.prefix}: 10 files, 10.0 KiB (10 new, 0 changed, 0 removed); ")
        + r"fetched 10 files, 10\.0 KiB in [\w. ]+ \([\d.]+ \w+/s, "
        r"32 in flight\)\n", data.try_fill().stdout)


def test_quiet_shows_nothing(data):
    result = data.try_fill("--quiet", env={"LARDER_PROGRESS_INTERVAL": "0.01"})
    assert (result.stdout, result.stderr) == ("", "")


def test_a_name_cannot_put_control_characters_in_a_log(data):
    os.mkfifo(data.source / os.fsdecode(b"a\n\033\xff"))
    assert data.fill()["messages"].endswith("/a\\x0a\\x1b\\xff': it is a FIFO\n")


def test_a_summary_that_cannot_be_written_is_a_failure(data):
    with open("/dev/full", "w") as full, data.filling(stdout=full) as fill:
        assert "cannot write to standard output" in fill.stderr.read()
        assert fill.wait() == 1


def test_no_file_takes_the_place_of_a_closed_stream(data, stall):
    with data.filling("--io=threads", preexec_fn=lambda: os.closerange(0, 3),
                      **stall.launch) as fill:
        assert stall.strikes()
        assert {os.readlink(f"/proc/{fill.pid}/fd/{fd}") for fd in range(3)} == {"/"}
