"""How well a model's confidence matches its accuracy."""

import math
from collections.abc import Sequence

import numpy as np

from zheval.scoring.bootstrap import Rows


def confidence(loglikelihoods: Sequence[float]) -> float:
    """The likeliest option's probability, given that the answer is one of the options."""
    best = max(loglikelihoods)
    return 1 / sum(math.exp(value - best) for value in loglikelihoods)


def calibration_error(rows: Rows, bins: int = 10) -> float:
    """Expected calibration error over bins of equal size, from rows of (confidence, correct)."""
    confidences, correct = rows[:, 0], rows[:, 1]
    ordered = np.sort(confidences)
    starts = np.cumsum([len(run) for run in np.array_split(ordered, min(bins, len(rows)))])[:-1]
    edges = (ordered[starts - 1] + ordered[starts]) / 2
    gaps = np.bincount(np.searchsorted(edges, confidences), weights=confidences - correct)
    return float(np.abs(gaps).sum() / len(rows))
