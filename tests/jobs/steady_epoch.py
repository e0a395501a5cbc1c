"""steady_epoch.py RATE: consumes the files named on stdin at RATE bytes a second, if they come.

A loader reads ahead and checks each file, as PyTorch's would. Time that a step spends waiting for
it is lost. Prints the seconds that the epoch took, and how many files were right, as JSON.
"""

import json
import sys
import threading
import time
from collections import Counter
from queue import Queue

from harness import epochs

AHEAD = 64


def load(paths, loaded):
    for path in paths:
        loaded.put((epochs.judge(path), int(path.rpartition(".")[2])))


def main(rate):
    paths, loaded, outcome = sys.stdin.read().splitlines(), Queue(AHEAD), Counter()
    began = busy_until = time.monotonic()
    threading.Thread(target=load, args=[paths, loaded], daemon=True).start()
    for _ in paths:
        stalls = loaded.empty()
        verdict, size = loaded.get()
        outcome[verdict] += 1
        busy_until = (time.monotonic() if stalls else busy_until) + size / rate
        time.sleep(max(busy_until - time.monotonic(), 0))
    print(json.dumps({"seconds": time.monotonic() - began, "outcome": outcome}))


if __name__ == "__main__":
    main(float(sys.argv[1]))
