"""Scoring a question with options: by the letter that is written, or by each one's likelihood."""

import math
from collections.abc import Sequence

from zheval.benchmarks.cleva.answers import EXACT_MATCHES, best
from zheval.core.items import LETTERS, Item, Outcome, Score
from zheval.core.requests import Reply
from zheval.scoring.calibration import confidence
from zheval.scoring.classification import NO_CLASS, class_number
from zheval.scoring.reading import read_choice


def score_joint(item: Item, reply: Reply) -> Score:
    """HELM's figures take a bare letter only. `accuracy` and `macro_f1` take what was read."""
    said = reply.text.strip() if reply.status != "blocked" else ""
    by_letter = dict(zip(LETTERS, item.options, strict=False))
    meant = by_letter.get(said, "")
    values = {name: best(match, [meant], item.references) for name, match in EXACT_MATCHES.items()}
    found = read_choice(said, item.options, cut=reply.status == "truncated")
    outcome: Outcome = found.outcome
    if reply.status in ("blocked", "too_long", "truncated") and outcome == "unparsed":
        outcome = reply.status
    chosen = by_letter.get(found.answer or "")
    values["accuracy"] = float(chosen in item.references)
    rows = _classes(item, meant or said, chosen)
    return Score(outcome, values, found.answer, found.evidence, rows)


def score_separate(item: Item, reply: Reply) -> Score:
    """The option of the highest log-likelihood per token wins, and tied ones share the credit."""
    scores = _per_token(reply.loglikelihoods or (), reply.lengths)
    top = max(scores, default=-math.inf)
    if top == -math.inf:
        outcome: Outcome = reply.status if reply.status in ("blocked", "too_long") else "unparsed"
        wrong = {"exact_match": 0.0, "accuracy": 0.0}
        return Score(outcome, wrong, statistics=_classes(item, "", None))
    tied = [position for position, score in enumerate(scores) if score == top]
    credit = sum(item.options[position] in item.references for position in tied) / len(tied)
    values = {"exact_match": credit, "accuracy": credit}
    rows = _classes(item, item.options[tied[0]], item.options[tied[0]])
    if -math.inf not in scores:
        values["max_prob"] = confidence(scores)
        rows["calibration"] = (values["max_prob"], float(credit == 1))
    return Score("answered", values, LETTERS[tied[0]], statistics=rows)


def _per_token(sums: Sequence[float | None], lengths: Sequence[int] | None) -> list[float]:
    """An option that is missing from a server's top list is below all that are on it."""
    return [
        total / length if total is not None and length else -math.inf
        for total, length in zip(sums, lengths or [1] * len(sums), strict=True)
    ]


def _classes(item: Item, as_helm: str, as_read: str | None) -> dict[str, tuple[float, ...]]:
    gold = class_number(item.references[0])
    return {
        "classes": (gold, class_number(as_helm)),
        "classes_read": (gold, NO_CLASS if as_read is None else class_number(as_read)),
    }
