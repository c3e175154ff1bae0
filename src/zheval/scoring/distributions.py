"""The few distribution functions that intervals and tests need. SciPy would triple the install."""

import functools
import math
from statistics import NormalDist

Z = NormalDist().inv_cdf(0.975)


def t_p_value(t: float, df: float) -> float:
    """The two-sided tail probability of Student's t."""
    return incomplete_beta(df / 2, 0.5, df / (df + t * t))


@functools.cache
def t_quantile(df: int) -> float:
    """The half-width of a 95% interval, in standard errors."""
    low, high = Z, 13.0
    for _ in range(32):
        middle = (low + high) / 2
        low, high = (middle, high) if t_p_value(middle, max(df, 1)) > 0.05 else (low, middle)
    return high


def sign_test(wins: int, losses: int) -> float:
    """The exact two-sided p-value that wins and losses are equally likely: McNemar's test."""
    fewer, more = sorted((wins, losses))
    return 1.0 if fewer == more else min(1.0, 2 * incomplete_beta(more, fewer + 1, 0.5))


def incomplete_beta(a: float, b: float, x: float) -> float:
    """The regularised incomplete beta function, by its continued fraction (DLMF 8.17.22)."""
    if x <= 0 or x >= 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        return 1 - incomplete_beta(b, a, 1 - x)
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    front = math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / a
    fraction, upper, lower = 1.0, 1.0, 0.0
    for step in range(1, 100_000):
        m = step // 2
        top = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        term = top * x / ((a + step - 1) * (a + step))
        lower = 1 / (1 + term * lower or 1e-300)
        upper = 1 + term / upper or 1e-300
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-14:
            break
    return front / fraction
