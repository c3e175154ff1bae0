"""Language modelling over a corpus, from rows of (log-likelihood, UTF-8 bytes, tokens)."""

import math

from zheval.scoring.bootstrap import Rows


def logprob_per_byte(rows: Rows) -> float:
    return float(rows[:, 0].sum() / rows[:, 1].sum())


def bits_per_byte(rows: Rows) -> float:
    return -logprob_per_byte(rows) / math.log(2)


def perplexity(rows: Rows) -> float | None:
    tokens = rows[:, 2].sum()
    return math.exp(min(700, -rows[:, 0].sum() / tokens)) if tokens else None
