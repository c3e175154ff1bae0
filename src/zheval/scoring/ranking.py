"""Ranking models without claiming an order that the data does not show."""

import math
from collections.abc import Sequence

from zheval.scoring.significance import ALPHA, holm


def rank_ranges(
    values: Sequence[float], errors: Sequence[Sequence[float]]
) -> list[tuple[int, int]]:
    """Each entry's best and worst plausible rank, where higher values rank first.

    `errors[i][j]` is the standard error of the difference between two entries. Each entry's tests
    against the others are corrected together, so its range holds its true rank 95% of the time.
    """
    ranges = []
    for me, value in enumerate(values):
        gaps = [(other - value, errors[me][n]) for n, other in enumerate(values) if n != me]
        p_values = holm(
            [math.erfc(abs(gap) / error / 2**0.5) if error else 1 for gap, error in gaps]
        )
        clear = [gap for (gap, _), p in zip(gaps, p_values, strict=True) if p < ALPHA]
        above = sum(gap > 0 for gap in clear)
        ranges.append((1 + above, len(values) - (len(clear) - above)))
    return ranges


def mean_win_rates(
    table: Sequence[Sequence[float | None]], lower_is_better: Sequence[bool]
) -> list[float | None]:
    """For each row, the share of others that it beats, averaged over the columns. Ties halve."""
    rates: list[list[float]] = [[] for _ in table]
    for column, lower in enumerate(lower_is_better):
        present = {n: value for n, row in enumerate(table) if (value := row[column]) is not None}
        for n, value in present.items() if len(present) > 1 else ():
            beaten = sum(other > value if lower else other < value for other in present.values())
            tied = sum(other == value for other in present.values()) - 1
            rates[n].append((beaten + tied / 2) / (len(present) - 1))
    return [sum(found) / len(found) if found else None for found in rates]
