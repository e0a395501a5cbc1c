"""What a row measures in each pair of runs, and the figure that it should reach."""

from dataclasses import dataclass
from typing import Callable, Literal

from bench.pairs import Pair


@dataclass(frozen=True)
class Target:
    measure: Callable[[Pair], float]
    layout: str
    relation: Literal["at least", "at most"]
    bound: float | None  # None if the figure is only reported

    def show(self, figure: float) -> str:
        return self.layout.format(figure)

    def verdict(self, figure: float) -> str:
        if self.bound is None:
            return ""
        met = figure >= self.bound if self.relation == "at least" else figure <= self.bound
        return "yes" if met else "**no**"

    def __str__(self) -> str:
        return "" if self.bound is None else f"{self.relation} {self.show(self.bound)}"


def _ratio(pair: Pair) -> float:
    return pair.peer.seconds / pair.larder.seconds


def times_as_fast(bound: float | None) -> Target:
    return Target(_ratio, "{:.2f}x", "at least", bound)


def share_of_peer(bound: float) -> Target:
    return Target(lambda pair: 100 / _ratio(pair), "{:.0f}%", "at most", bound)


def percent_added(bound: float) -> Target:
    return Target(lambda pair: (1 / _ratio(pair) - 1) * 100, "{:+.1f}%", "at most", bound)


def milliseconds_added(bound: float) -> Target:
    return Target(lambda pair: (pair.larder.seconds - pair.peer.seconds) * 1000, "{:+.2f} ms",
                  "at most", bound)
