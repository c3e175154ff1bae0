"""Scoring a short open answer against its references, without a judge."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

_LEAD_IN = re.compile(
    r"(?:答案(?:应该|应|就)?(?:是|为)?|the answer is|answer(?=:)|答(?=:)|\\boxed):?"
)
# Signs and separators inside or before a number carry its meaning: -5, 3.14, 2^3, 50%, C#.
_MEANINGLESS = re.compile(r"(?!-(?=\d)|(?<=\d)[./:、*×÷^~](?=\d)|[%+#=<>√])[\W_]")
_BETWEEN_NUMBERS = re.compile(r"(?<=\d)(?:,(?!\d{3}(?!\d))|[;、])\s*(?=\d)")
_BARE_POINT = re.compile(r"(?<![^\s=:是为-])\.(?=\d)")
_NUMBER = re.compile(
    r"(?<![\d.])(?P<sign>(?<![\d)])-|负)?(?P<whole>\d{1,3}(?:,\d{3}){1,9}(?!\d)|\d{1,30})"
    r"(?P<part>\.\d{1,30}|/[1-9]\d{0,29})?(?!\d)\s*(?P<unit>[%万亿])?"
)
_UNITS = {None: Fraction(1), "%": Fraction(1, 100), "万": Fraction(10**4), "亿": Fraction(10**8)}
_DIGITS = {c: n for digits in ("零一二三四五六七八九", "〇壹两") for n, c in enumerate(digits)}
_POWERS = {"十": 10, "百": 100, "千": 1000}
_NUMERAL = re.compile(r"[零一二两三四五六七八九十][零一二两三四五六七八九十百千万]{0,15}")


def short_answer_scores(reply: str, references: Sequence[str]) -> dict[str, float]:
    """Each metric at its best over the references.

    `accuracy` is 1 for a normalised match, or where a reference is a number and the reply's
    answer is that number. What follows the reply's last 答案是 is tried beside the whole reply.
    """
    whole = _folded(reply)
    stated = _LEAD_IN.split(whole)[-1].strip().partition("\n")[0] if _LEAD_IN.search(whole) else ""
    said = [normalise(text) for text in (whole, stated) if text]
    wanted = [normalise(reference) for reference in references]
    scores = {
        "exact_match": float(any(text in wanted for text in said)),
        "contains": float(any(_holds(text, w) for text in said for w in wanted)),
        "char_f1": max((_f1(text, w) for text in said for w in wanted), default=0.0),
    }
    numbers = [n for reference in references if (n := _as_number(_folded(reference))) is not None]
    if numbers:
        scores["number_match"] = float(_answered_number(whole, stated) in numbers)
    return {"accuracy": max(scores["exact_match"], scores.get("number_match", 0)), **scores}


def normalise(text: str) -> str:
    """Without case, width, spaces and punctuation; unless punctuation is all that there is."""
    folded = _folded(text)
    return _MEANINGLESS.sub("", _BETWEEN_NUMBERS.sub("、", folded)) or "".join(folded.split())


def _folded(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().replace("−", "-").strip()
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
        if found := list(_NUMBER.finditer(text)):
            # The 2 of √2 and the 3 of 2^3 are not what was answered.
            return None if text[: found[-1].start()].endswith(("√", "^")) else _value(found[-1])
        if numeral := _NUMERAL.fullmatch(normalise(text)):
            return Fraction(_chinese(numeral[0]))
    return None


def _as_number(text: str) -> Fraction | None:
    found = _NUMBER.fullmatch(text.rstrip("。."))
    return _value(found) if found else None


def _value(found: re.Match[str]) -> Fraction:
    number = Fraction(found["whole"].replace(",", "") + (found["part"] or ""))
    return (-number if found["sign"] else number) * _UNITS[found["unit"]]


def _chinese(numeral: str) -> int:
    """十二, 一百零五, 三万两千; 一九四九 digit by digit; 一百五 as it is spoken, 150."""
    if all(character in _DIGITS for character in numeral):
        return int("".join(str(_DIGITS[character]) for character in numeral))
    total = section = digit = 0
    place = 1
    for character in numeral:
        if character == "万":
            total, section, digit, place = (section + digit) * 10**4, 0, 0, 1000
        elif character in _POWERS:
            section += (digit or 1) * _POWERS[character]
            digit, place = 0, _POWERS[character] // 10
        else:
            digit = _DIGITS[character]
            place = place if digit else 1
    return total + section + digit * place
