"""What a row measures in each pair of runs, and how that is shown."""

from dataclasses import dataclass
from typing import Callable

from bench.pairs import Pair


@dataclass(frozen=True)
class Measure:
    of: Callable[[Pair], float]
    layout: str

    def show(self, figure: float) -> str:
        return self.layout.format(figure)


def _ratio(pair: Pair) -> float:
    return pair.peer.seconds / pair.larder.seconds


TIMES_AS_FAST = Measure(_ratio, "{:.2f}x")
SHARE_OF_PEER = Measure(lambda pair: 100 / _ratio(pair), "{:.0f}%")
PERCENT_ADDED = Measure(lambda pair: (1 / _ratio(pair) - 1) * 100, "{:+.1f}%")
MILLISECONDS_ADDED = Measure(lambda pair: (pair.larder.seconds - pair.peer.seconds) * 1000,
                             "{:+.2f} ms")
