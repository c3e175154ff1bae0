"""Scoring a short open answer against its references, without a judge."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from zheval.scoring import numerals

_LEAD_IN = re.compile(
    r"(?:答案(?:应该|应|就)?(?:是|为)?|the answer is|answer(?=:)|答(?=:)|\\boxed):?"
)
_TERM = r"(?=[\d(]|[a-z](?![a-z]))"
# Signs in a number or a formula carry its meaning: -5, 3.14, x-y, 2^3, [1,2), 50%, C#.
_MEANINGFUL = (
    rf"-{_TERM}|(?<=[\da-z)])[/*×÷^]{_TERM}|(?<=\d)[.:、~](?=\d)|\[(?=-?\d)|(?<=\d)\]|[%+#=<>√]"
)
_MEANINGLESS = re.compile(rf"(?!{_MEANINGFUL})[\W_]")
_SPACED_OPERATOR = re.compile(rf"(?<=[\da-z)]) ?([-/*×÷^]) ?{_TERM}")
_BETWEEN_NUMBERS = re.compile(r"(?<=\d)(?:,(?!\d{3}(?!\d))|[;、])\s*(?=\d)")
_BARE_POINT = re.compile(r"(?<![^\s=:是为-])\.(?=\d)")
_SUPERSCRIPT = re.compile("[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(\w{1,30})\}\{(\w{1,30})\}")
_DASHES = str.maketrans("−–‐", "---")


def short_answer_scores(reply: str, references: Sequence[str]) -> dict[str, float]:
    """Each metric at its best over the references.

    `accuracy` is 1 for a normalised match, or where a reference is a number and the reply's
    answer is that number. What follows the reply's last 答案是 is tried beside the whole reply.
    """
    whole, stated = _folded(reply), stated_answer(reply)
    said = [normalise(text) for text in (whole, stated) if text]
    wanted = [normalise(reference) for reference in references]
    scores = {
        "exact_match": float(any(text in wanted for text in said)),
        "contains": float(any(_holds(text, w) for text in said for w in wanted)),
        "char_f1": max((_f1(text, w) for text in said for w in wanted), default=0.0),
    }
    if numbers := {numerals.only_number(_folded(reference)) for reference in references} - {None}:
        scores["number_match"] = float(_answered_number(whole, stated) in numbers)
    return {"accuracy": max(scores["exact_match"], scores.get("number_match", 0)), **scores}


def stated_answer(reply: str) -> str:
    """The rest of the line after the reply's last 答案是; empty if it has none."""
    *before, last = _LEAD_IN.split(_folded(reply))
    return last.strip().partition("\n")[0] if before else ""


def normalise(text: str) -> str:
    """Without case, width, spaces and punctuation; unless punctuation is all that there is."""
    folded = _folded(text)
    joined = _BETWEEN_NUMBERS.sub("、", _SPACED_OPERATOR.sub(r"\1", folded))
    return _MEANINGLESS.sub("", joined) or "".join(folded.split())


def _folded(text: str) -> str:
    text = _SUPERSCRIPT.sub(r"^\g<0>", text)  # Else 10² would become 102.
    text = unicodedata.normalize("NFKC", text).casefold().translate(_DASHES).strip()
    text = numerals.in_digits(_LATEX_FRACTION.sub(r"\1/\2", text))
    return _BARE_POINT.sub("0.", text)


def _holds(text: str, part: str) -> bool:
    """Whether `part` is in `text`, other than inside a longer number."""
    before = r"(?<![\d.])" if part[:1].isdigit() else ""
    after = r"(?!\.?\d)" if part[-1:].isdigit() else ""
    return bool(part and re.search(before + re.escape(part) + after, text))


def _f1(text: str, reference: str) -> float:
    shared = (Counter(text) & Counter(reference)).total()
    return 2 * shared / (len(text) + len(reference)) if shared else 0.0


def _answered_number(whole: str, stated: str) -> Fraction | None:
    """The last number of the stated answer's first clause, else of the whole reply."""
    clause = re.split(r"[。;(]|,(?!\d{3})", stated)[0]
    for text in (clause, whole):
        if given := numerals.numbers_given(text):
            return given[-1]
        if (numeral := numerals.only_numeral(normalise(text))) is not None:
            return numeral
    return None
