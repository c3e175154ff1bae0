"""Where the gap between two accuracies comes from."""

from collections import Counter, defaultdict
from statistics import fmean

from msgspec import Struct

from zheval.core.items import Record


class Gap(Struct, frozen=True):
    """The second run's accuracy less the first's, as each reports it. The parts add up to it."""

    total: float
    averaging: float
    """One is a mean over subjects and the other over items."""
    unread_replies: float
    """Items that one run answered and the other did not: unparsed, truncated, blocked and so on."""
    changed_answers: float
    other_items: float
    """Items that only one of the runs has."""


class GapTally:
    """`first_over` and `second_over` are the kinds of group that the two runs average over."""

    def __init__(self, first_over: str | None, second_over: str | None) -> None:
        self._over = first_over or "", second_over or ""
        self._sums: tuple[defaultdict[str, Counter[str]], ...]
        self._sums = defaultdict(Counter), defaultdict(Counter)

    def add(self, first: Record, second: Record) -> None:
        if first.item.variant or not (first.score and second.score):
            return
        before, after = (int(s.values.get("accuracy", 0)) for s in (first.score, second.score))
        both_read = first.score.outcome == second.score.outcome == "answered"
        for over, sums in zip(self._over, self._sums, strict=True):
            stratum = sums[first.item.groups.get(over, "")]
            stratum["items"] += 1
            stratum["second"] += after
            stratum["changed" if both_read else "unread"] += after - before

    def gap(self, total: float) -> Gap:
        def mean(name: str, way: int = 0) -> float:
            return fmean(sums[name] / sums["items"] for sums in self._sums[way].values())

        parts = mean("second", 1) - mean("second"), mean("unread"), mean("changed")
        return Gap(total, *parts, round(total - sum(parts), 12) + 0.0)
