"""sacreBLEU's corpus BLEU, from 0 to 100, split into statistics per item and their sum."""

import functools
from collections.abc import Sequence
from typing import Any

from zheval.core.errors import require
from zheval.scoring.bootstrap import Rows


def bleu_row(reply: str, references: Sequence[str], *, chinese: bool) -> tuple[float, ...]:
    """The reply's length, its closest reference's, and the matched and the total n-grams."""
    found = _scorer(chinese).corpus_score([reply], [[reference] for reference in references])
    return (found.sys_len, found.ref_len, *found.counts, *found.totals)


def bleu(rows: Rows) -> float:
    length, reference_length, *grams = (int(total) for total in rows.sum(axis=0))
    found = _scorer(False).compute_bleu(grams[:4], grams[4:], length, reference_length, "exp")
    return min(100.0, float(found.score))


@functools.cache
def _scorer(chinese: bool) -> Any:
    return require("sacrebleu", "cleva").BLEU(tokenize="zh" if chinese else "13a")
