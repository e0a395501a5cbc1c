"""Paired runs. A machine's speed drifts, so each run is compared only with its neighbour."""

from dataclasses import dataclass
from typing import Callable, Iterator


class Unavailable(Exception):
    """A row cannot run on this machine, or as this user."""


@dataclass(frozen=True)
class Sample:
    seconds: float  # for each file or process
    digest: str  # of the bytes that the run read, or left behind
    hits: float | None = None  # the share of the files that a cache had
    cpu_seconds: float = 0  # for each file, if it was measured


Trial = Callable[[], Sample]


@dataclass(frozen=True)
class Contest:
    """The same work, done two ways. An even number of pairs lets each side go first as often."""

    larder: Trial
    peer: Trial
    pairs: int
    warms_up: bool = True


@dataclass(frozen=True)
class Pair:
    larder: Sample
    peer: Sample


def insist_on_one(digests: set[str]) -> None:
    if len(digests) != 1:
        raise AssertionError(f"the runs saw different bytes: {' and '.join(digests)}")


def run_pairs(contest: Contest, quick: bool) -> Iterator[Pair]:
    """After any warming up, the sides take turns to go first. `quick` halves the pairs."""
    digests: set[str] = set()

    def checked(trial: Trial) -> Sample:
        sample = trial()
        digests.add(sample.digest)
        insist_on_one(digests)
        return sample

    if contest.warms_up:
        checked(contest.peer)
        checked(contest.larder)
    for number in range(max(contest.pairs // 4 * 2, 2) if quick else contest.pairs):
        if number % 2:
            yield Pair(larder=checked(contest.larder), peer=checked(contest.peer))
        else:
            yield Pair(peer=checked(contest.peer), larder=checked(contest.larder))
