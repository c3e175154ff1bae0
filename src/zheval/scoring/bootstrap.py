"""Standard errors of metrics that are no mean, by resampling clusters with a fixed seed."""

import math
from array import array
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from zheval.scoring.estimates import Estimate
from zheval.scoring.moments import Stratum

Rows = NDArray[np.float64]
Compute = Callable[[Rows], float | None]

_RESAMPLES = 200
_MOST_CLUSTERS = 5000


class Resampler:
    """Keeps a row of sufficient statistics per observation. `compute` turns rows into a value."""

    def __init__(self, compute: Compute) -> None:
        self._compute = compute
        self._clusters = 0
        self.cells: dict[int, tuple[array[float], array[int]]] = {}

    def add(self, cluster: Mapping[int, Sequence[Sequence[float]]]) -> None:
        """Add one cluster's rows, by cell."""
        for cell, rows in cluster.items():
            numbers, owners = self.cells.setdefault(cell, (array("d"), array("i")))
            for row in rows:
                numbers.extend(row)
                owners.append(self._clusters)
        self._clusters += 1

    def estimate(self, strata: Sequence[Stratum]) -> Estimate | None:
        """The weighted sum of the strata's values; None if one of them has no value."""
        parts = [(weight, *self._gather(list(cells))) for weight, cells in strata]
        value = self._combine([(weight, rows) for weight, rows, _ in parts])
        if value is None:
            return None
        random = np.random.default_rng(0)
        clusters = np.unique(np.concatenate([owners for _, _, owners in parts]))
        n = sum(len(rows) for weight, rows, _ in parts if weight > 0)
        # In a large run, a subsample's spread is scaled down to the whole.
        kept = np.sort(random.permutation(clusters)[:_MOST_CLUSTERS])
        parts = [
            (weight, rows[keep], np.searchsorted(kept, owners[keep]))
            for weight, rows, owners in parts
            for keep in [np.isin(owners, kept)]
        ]
        values = []
        for _ in range(_RESAMPLES):
            times = np.bincount(random.integers(len(kept), size=len(kept)), minlength=len(kept))
            drawn = [(w, np.repeat(rows, times[owners], axis=0)) for w, rows, owners in parts]
            if (resampled := self._combine(drawn)) is not None:
                values.append(resampled)
        total = len(clusters)
        error = float(np.std(values or [0])) * math.sqrt(len(kept) / max(total - 1, 1))
        return Estimate(value, error, n, total, max(total - 1, 1), total)

    def _gather(self, cells: Sequence[int]) -> tuple[Rows, NDArray[np.int_]]:
        owners = np.concatenate([np.array(self.cells[cell][1]) for cell in cells])
        numbers = np.concatenate([np.array(self.cells[cell][0]) for cell in cells])
        return numbers.reshape(len(owners), -1), owners

    def _combine(self, parts: Sequence[tuple[float, Rows]]) -> float | None:
        total = 0.0
        for weight, rows in parts:
            value = self._compute(rows) if len(rows) else None
            if value is None or not math.isfinite(value):
                return None
            total += weight * float(value)
        return total
