"""An estimate with its standard error, and the 95% interval that follows from it."""

import math
from dataclasses import dataclass

from zheval.core.results import Metric
from zheval.scoring.distributions import Z, t_quantile

Bounds = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    error: float
    n: int
    """Observations."""
    clusters: int
    """Independent groups of observations."""
    df: int
    size: float
    """How many equally weighted clusters would be as informative."""

    def symmetric(self, bounds: Bounds | None = None) -> Metric:
        """Student's interval, cut at the bounds."""
        half = t_quantile(self.df) * self.error
        low, high = bounds or (-math.inf, math.inf)
        return self._metric(max(low, self.value - half), min(high, self.value + half))

    def bounded(self, bounds: Bounds) -> Metric:
        """Wilson's interval at the effective sample size, for a mean of values within bounds.

        For independent right-or-wrong items this is exactly Wilson's interval.
        """
        start, width = bounds[0], bounds[1] - bounds[0]
        p = min(1.0, max(0.0, (self.value - start) / width))
        variance = (self.error / width) ** 2
        if variance < 1e-16 or self.clusters < 2 or p in (0, 1):
            # No spread was seen. A share of the items that was missed could lie at either bound.
            unseen = Z * Z / (self.size + Z * Z)
            low, high = p * (1 - unseen), p + (1 - p) * unseen
        else:
            size = p * (1 - p) / variance * self.clusters / (self.clusters - 1)
            if not math.isclose(size, self.clusters):
                size *= (Z / t_quantile(self.df)) ** 2  # The variance is itself an estimate.
            centre = (p * size + Z * Z / 2) / (size + Z * Z)
            half = Z * math.sqrt(p * (1 - p) * size + Z * Z / 4) / (size + Z * Z)
            low, high = centre - half, centre + half
        return self._metric(start + width * low, start + width * high)

    def _metric(self, low: float, high: float) -> Metric:
        return Metric(self.value, min(low, self.value), max(high, self.value), self.n)
