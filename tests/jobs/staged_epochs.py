"""staged_epochs.py PREFIX GATE: a Slurm task that reads all of PREFIX twice, in orders of its own.

After each half of an epoch but the last it says "stage N", and waits for the file GATE.N. It ends
with its node's name and an Outcome.
"""

import json
import os
import sys
import time

import epochs

prefix, gate = sys.argv[1:]
node = os.environ["SLURMD_NODENAME"]
paths = [f"{folder}/{name}" for folder, _, names in os.walk(prefix) for name in names]


def in_stages():
    orders = [epochs.shuffled(paths, f"{node} {epoch}") for epoch in range(2)]
    middle = len(paths) // 2
    halves = [half for order in orders for half in (order[:middle], order[middle:])]
    for stage, half in enumerate(halves):
        if stage:
            print(f"stage {stage}", flush=True)
            while not os.path.exists(f"{gate}.{stage}"):
                time.sleep(0.05)
        yield from half


print("outcome", node, json.dumps(epochs.read(in_stages())))
