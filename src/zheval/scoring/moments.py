"""Standard errors of weighted sums of means, streamed in constant memory.

Observations come in independent clusters, and each lies in a cell (a subject, say). Only the sums
and cross-products of the clusters' totals are kept. They give the linearised variance of any
weighted sum of means over cells: a micro average, a macro average, or one run less another.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from zheval.scoring.estimates import Estimate

Stratum = tuple[float, Collection[int]]
"""A weight, and the cells whose observations are pooled into one mean."""


class _Pattern:
    """The clusters that touch one set of cells. Each is a vector (sum, count, sum, count, ...)."""

    def __init__(self, cells: tuple[int, ...]) -> None:
        self.cells = cells
        self.clusters = 0
        self.sums = np.zeros(2 * len(cells))
        self.products = np.zeros((2 * len(cells), 2 * len(cells)))
        self.waiting: list[float] = []

    def fold(self) -> None:
        if self.waiting:
            vectors = np.array(self.waiting).reshape(-1, len(self.sums))
            self.clusters += len(vectors)
            self.sums += vectors.sum(axis=0)
            self.products += vectors.T @ vectors
            self.waiting.clear()


class Moments:
    def __init__(self) -> None:
        self._patterns: dict[tuple[int, ...], _Pattern] = {}
        self.cells: defaultdict[int, list[_Pattern]] = defaultdict(list)

    def add(self, cluster: Mapping[int, Sequence[float]]) -> None:
        """Add one cluster's observations, by cell."""
        cells = tuple(cluster)
        pattern = self._patterns.get(cells)
        if pattern is None:
            pattern = self._patterns[cells] = _Pattern(cells)
            for cell in cells:
                self.cells[cell].append(pattern)
        for values in cluster.values():
            pattern.waiting += (sum(values), len(values))
        if len(pattern.waiting) >= 512:
            pattern.fold()

    def estimate(self, strata: Sequence[Stratum]) -> Estimate:
        """The weighted sum of the strata's means. Each stratum needs an observation."""
        stratum_of = {cell: h for h, (_, cells) in enumerate(strata) for cell in cells}
        patterns = list(dict.fromkeys(p for cell in stratum_of for p in self.cells[cell]))
        weights = np.array([weight for weight, _ in strata])
        totals, counts, clusters = np.zeros((3, len(strata)))
        for pattern in patterns:
            pattern.fold()
            touched = set()
            for place, cell in enumerate(pattern.cells):
                if (h := stratum_of.get(cell)) is not None:
                    totals[h] += pattern.sums[2 * place]
                    counts[h] += pattern.sums[2 * place + 1]
                    touched.add(h)
            clusters[list(touched)] += pattern.clusters
        means = totals / counts
        total = sum(pattern.clusters for pattern in patterns)

        # A stratum of one cluster shows no spread of its own: measure it from its run's mean.
        alone = clusters < 2
        centres = means.copy()
        for side in (weights > 0, weights < 0):
            if (side & alone).any():
                centres[side & alone] = np.average(means[side], weights=weights[side])
        sizes = np.where(alone, max(total, 2), clusters)
        slopes = weights / counts * np.sqrt(sizes / (sizes - 1))

        variance = 0.0
        for pattern in patterns:
            influence = np.zeros(len(pattern.sums))
            for place, cell in enumerate(pattern.cells):
                if (h := stratum_of.get(cell)) is not None:
                    influence[2 * place : 2 * place + 2] = slopes[h], -slopes[h] * centres[h]
            variance += float(influence @ pattern.products @ influence)

        positive = weights > 0
        fitted = max(1, int((positive & ~alone).sum()))
        return Estimate(
            value=math.fsum(weights * means),
            error=math.sqrt(max(variance, 0.0)),
            n=int(counts[positive].sum()),
            clusters=total,
            df=max(total - fitted, int(clusters.min()) - 1, 1),
            size=min(total, float(1 / (weights**2 / clusters)[positive].sum())),
        )
