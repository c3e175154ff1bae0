"""Overlap of characters: BLEU-1, ROUGE-2 and iBLEU."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from zheval.scoring.bootstrap import Rows

IBLEU_BOUNDS = (-0.2, 0.8)


def bleu_1(reply: str, reference: str) -> float:
    return _bleu(*_counts(reply, [reference]))


def rouge_2(reply: str, reference: str) -> float:
    """The F1 of character bigrams."""
    said, wanted = Counter(pairwise(reply)), Counter(pairwise(reference))
    shared = (said & wanted).total()
    return 2 * shared / (said.total() + wanted.total()) if shared else 0.0


def ibleu_row(reply: str, references: Sequence[str], source: str) -> tuple[float, ...]:
    """One item's statistics for `ibleu`."""
    return (*_counts(reply, references), *_counts(reply, [source]))


def ibleu(rows: Rows) -> float:
    """Corpus BLEU-1 against the references, less a penalty for copying the source."""
    sums = rows.sum(axis=0).tolist()
    penalty, reward = IBLEU_BOUNDS
    return reward * _bleu(*sums[:4]) + penalty * _bleu(*sums[4:])


def _counts(reply: str, references: Sequence[str]) -> tuple[int, int, int, int]:
    most: Counter[str] = Counter()
    for reference in references:
        most |= Counter(reference)
    closest = min(map(len, references), key=lambda length: (abs(length - len(reply)), length))
    return (Counter(reply) & most).total(), max(1, len(reply)), len(reply), closest


def _bleu(matches: float, chances: float, length: float, reference_length: float) -> float:
    if not matches:
        return 0.0
    return matches / chances * math.exp(min(0, 1 - reference_length / length))
