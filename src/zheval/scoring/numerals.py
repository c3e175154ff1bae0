"""The number that a text gives, in digits or in Chinese. Texts come folded to lower case."""

import re
from fractions import Fraction

_NUMBER = re.compile(
    r"(?<![\d.])(?P<sign>(?<![\d)])-|负)?(?P<whole>\d{1,3}(?:,\d{3}){1,9}(?!\d)|\d{1,30})"
    r"(?P<part>\.\d{1,30}|/[1-9]\d{0,29})?(?!\d)\s*(?P<unit>[%万亿])?"
)
_UNITS = {None: Fraction(1), "%": Fraction(1, 100), "万": Fraction(10**4), "亿": Fraction(10**8)}
_DIGITS = {c: n for digits in ("零一二三四五六七八九", "〇壹两") for n, c in enumerate(digits)}
_POWERS = {"十": 10, "百": 100, "千": 1000}
_NUMERAL = r"[零一二两三四五六七八九十][零一二两三四五六七八九十百千万]{0,15}"
_SIGNED_NUMERAL = re.compile(rf"(负?)({_NUMERAL})")
_SPOKEN_FRACTION = re.compile(rf"([百千]|\d{{1,30}}|{_NUMERAL})分之([\d.]{{1,30}}|{_NUMERAL})")
_EXPONENT_OF_A_UNIT = re.compile(r"(?<=[a-z米])\^-?\d")
_DENIALS = ("不是", "不等于", "不为", "而非", "≠", "not")


def in_digits(text: str) -> str:
    """With 三分之一 as 1/3, and 百分之五十 as 50%."""

    def written(found: re.Match[str]) -> str:
        below, above = (part if part.isascii() else str(_chinese(part)) for part in found.groups())
        return f"{above}%" if below == "100" else f"{above}/{below}"

    return _SPOKEN_FRACTION.sub(written, text) if "分之" in text else text


def only_number(text: str) -> Fraction | None:
    """The value of a text that is a number in digits, and nothing else."""
    found = _NUMBER.fullmatch(text.rstrip("。."))
    return _value(found) if found else None


def only_numeral(text: str) -> Fraction | None:
    found = _SIGNED_NUMERAL.fullmatch(text)
    return Fraction(_chinese(found[2]) * (-1 if found[1] else 1)) if found else None


def numbers_given(text: str) -> list[Fraction | None]:
    """The numbers that a text does not deny. None stands for the 2 of √2 and the 3 of 2^3."""
    text = _EXPONENT_OF_A_UNIT.sub("", text)
    given: list[Fraction | None] = []
    for found in _NUMBER.finditer(text):
        before = text[max(0, found.start() - 8) : found.start()].rstrip()
        if not before.endswith(_DENIALS):
            given.append(None if before.endswith(("√", "^")) else _value(found))
    return given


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
