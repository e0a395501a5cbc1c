"""Paired runs. A machine's speed drifts, so each run is compared only with its neighbour."""

from dataclasses import dataclass
from typing import Callable, Iterator


@dataclass(frozen=True)
class Sample:
    seconds: float  # for each file or process
    digest: str  # of the bytes that the run read, or left behind


Trial = Callable[[], Sample]


@dataclass(frozen=True)
class Contest:
    """The same work, done two ways. An even number of pairs lets each side go first as often."""

    larder: Trial
    peer: Trial
    pairs: int


@dataclass(frozen=True)
class Pair:
    larder: float
    peer: float


def run_pairs(contest: Contest) -> Iterator[Pair]:
    """Both sides warm up once, and then take turns to go first."""
    digest = contest.peer().digest

    def seconds(trial: Trial) -> float:
        sample = trial()
        if sample.digest != digest:
            raise AssertionError(f"the runs saw different bytes: {sample.digest} and {digest}")
        return sample.seconds

    seconds(contest.larder)
    for number in range(contest.pairs):
        if number % 2:
            yield Pair(larder=seconds(contest.larder), peer=seconds(contest.peer))
        else:
            yield Pair(peer=seconds(contest.peer), larder=seconds(contest.larder))
