"""What a row measures in each pair of runs, and the figure that it should reach."""

from dataclasses import dataclass
from typing import Callable, Literal

from bench.pairs import Pair


@dataclass(frozen=True)
class Target:
    measure: Callable[[Pair], float]
    layout: str
    relation: Literal["at least", "at most"]
    bound: float

    def show(self, figure: float) -> str:
        return self.layout.format(figure)

    def is_met_by(self, figure: float) -> bool:
        return figure >= self.bound if self.relation == "at least" else figure <= self.bound

    def __str__(self) -> str:
        return f"{self.relation} {self.show(self.bound)}"


def times_as_fast(bound: float) -> Target:
    return Target(lambda pair: pair.peer / pair.larder, "{:.2f}x", "at least", bound)


def percent_added(bound: float) -> Target:
    return Target(lambda pair: (pair.larder / pair.peer - 1) * 100, "{:+.1f}%", "at most", bound)


def milliseconds_added(bound: float) -> Target:
    return Target(lambda pair: (pair.larder - pair.peer) * 1000, "{:+.2f} ms", "at most", bound)
