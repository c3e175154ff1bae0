"""How a benchmark declares its metrics. One declaration gives the value, its interval, its
figure in each group, and the paired test between two runs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from zheval.core.items import OUTCOMES, Record
from zheval.scoring.bootstrap import Compute
from zheval.scoring.estimates import Bounds

Family = Sequence[Record]
"""The scored records of one item and its variants, in order. They share their groups."""


@dataclass(frozen=True, kw_only=True)
class _Measure:
    over: str | None = None
    """A kind of group. The metric is then the plain mean of its groups' values: a macro average."""
    bounds: Bounds | None = (0, 1)
    """Within (0, 1) it is a rate, and is shown as a percentage."""
    lower_is_better: bool = False
    grouped: bool = True
    """Whether it is reported for each group too."""


@dataclass(frozen=True)
class Mean(_Measure):
    """The mean of the numbers that `observe` finds in each family."""

    name: str
    observe: Callable[[Family], Sequence[float]]
    exact: bool = False
    """A property of the questions, such as chance, which has no sampling error."""


@dataclass(frozen=True)
class Statistic(_Measure):
    """Any function of the rows of statistics that `observe` finds: BLEU, F1, calibration error."""

    name: str
    observe: Callable[[Family], Sequence[Sequence[float]]]
    compute: Compute


Measure = Mean | Statistic


def published(value: str, outcomes: Collection[str] = OUTCOMES) -> Callable[[Family], list[float]]:
    """Observe one of the score's values on the items as published, repeats included."""

    def observe(family: Family) -> list[float]:
        return [
            score.values[value]
            for record in family
            if (score := record.score) and value in score.values
            if score.outcome in outcomes and not record.item.variant
        ]

    return observe


def statistics(name: str) -> Callable[[Family], list[tuple[float, ...]]]:
    """Observe one of the score's rows of statistics on the items as published."""

    def observe(family: Family) -> list[tuple[float, ...]]:
        return [
            record.score.statistics[name]
            for record in family
            if not record.item.variant and record.score and name in record.score.statistics
        ]

    return observe
