"""F1 over classes, from rows of (gold class, predicted class)."""

import zlib

import numpy as np

from zheval.scoring.bootstrap import Rows

NO_CLASS = -1.0
"""As a prediction: a miss for the gold class, which forms no class of its own."""


def class_number(name: str) -> float:
    """A number for a class, the same in every item and run."""
    return float(zlib.crc32(name.encode(errors="replace")))


def macro_f1(rows: Rows) -> float:
    classes, numbered = np.unique(rows.ravel(), return_inverse=True)
    gold, predicted = numbered.reshape(-1, 2).T
    hits = np.bincount(gold[gold == predicted], minlength=len(classes))
    return float((2 * hits / np.bincount(numbered))[classes != NO_CLASS].mean())


def micro_f1(rows: Rows) -> float:
    return float((rows[:, 0] == rows[:, 1]).mean())
