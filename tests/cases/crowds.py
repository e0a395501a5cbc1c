"""Many workers at once, for a Job to run."""

import os
from collections import Counter

from harness import epochs

VERDICTS = ["right", "wrong", "EIO", "another error"]


def _work(path, start, starter):
    os.close(starter)
    os.read(start, 1)
    verdict = epochs.judge(path)
    os._exit(VERDICTS.index(verdict) if verdict in VERDICTS else len(VERDICTS) - 1)


def read_at_once(paths):
    """Has a process for each path read it, all from the same moment. Returns an Outcome."""
    start, starter = os.pipe()
    for path in paths:
        if os.fork() == 0:
            _work(path, start, starter)
    os.close(starter)
    os.close(start)
    return dict(Counter(VERDICTS[os.WEXITSTATUS(status)] if os.WIFEXITED(status) else "killed"
                        for _, status in (os.wait() for _ in paths)))
