"""True-or-false and yes-or-no questions, whose answers have many spellings."""

import re
from collections.abc import Sequence

from zheval.scoring.reading.sketch import END, THEREFORE, Sketch, Verdict

_TRUE = r"(?:完全)?(?:正确|对|没有?错|成立|属实)的?|真|√|true|correct|right|t"
_FALSE = (
    r"(?:并?不太?(?:完全)?(?:正确|准确|对|成立|属实)|错误|错|有误)的?|假|×|false|incorrect"
    r"|wrong|f|x"
)
_YES = r"是的?|肯定的|有的?|会的?|可以|能|存在|包含|合法|yes|y"
_NO = r"否定的|否|并?不是的?|不会|不可以|不能|不存在|不包含|不合法|没有|并非如此|不|no|n"
_WORD = rf"(?:(?P<no>{_FALSE}|{_NO})|{_TRUE}|{_YES})"
_TRUTH = rf"(?:(?P<no>{_FALSE})|{_TRUE})"
_STANDS_ALONE = rf"\)?{END}(?![?/、]|:\d|,?(?:还是|也不|或))"

_OPTION = re.compile(_WORD)
_TRUTH_OPTION = re.compile(_TRUTH)
_OPENING = re.compile(rf"\A\(?{_WORD}{_STANDS_ALONE}")
_DECLARED = re.compile(
    r"(?:答案|回答|答(?=:)|判断(?:结果)?|判定|结论|选择?|我认为|我觉得|answer(?: is)?"
    r"|应该(?=[是为])|更正"
    rf"|{THEREFORE}(?=,?[是为]?{_WORD.replace('?P<no>', '?:')}[。!]?$))"
    rf"(?:应该|应|[是为](?![,。的])|[:,() \n]){{0,4}}"
    rf"(?!(?<=[案答断定果论择该])是(?!的)){_WORD}{_STANDS_ALONE}"  # the 是 of 答案是 is no yes
)
_LAST_LINE = re.compile(rf"(?<=[。?\n])\(?{_WORD}\)?[。!]?\Z")
_STATEMENT = re.compile(
    r"(?:说法|表述|叙述|陈述|描述|观点|命题|判断|做法|句话|[本此该]题|这|其实|实际上"
    r"|statement|claim|this|that|it)"
    r"(?:显然|应该|也)?(?:是(?:一个|一种)?|为| is |'s )?"
    rf"(?:(?P<negated>不是|并非|not )|(?<![a-z])){_TRUTH}"
    rf"(?:说法|命题|观点)?{_STANDS_ALONE}"
)


def polarity(option: str) -> bool | None:
    """True for a plain option that says yes or true, False for no or false, else None."""
    found = _OPTION.fullmatch(option.lower())
    if found is None or option.lower() in ("x", "y"):  # these two are more often variables
        return None
    return not found["no"]


def polar_verdicts(sketch: Sketch, options: Sequence[str]) -> list[Verdict]:
    """Where a reply says yes or no, if the options are a yes and a no."""
    sides = [polarity(option) for option in options]
    if sides.count(True) != 1 or sides.count(False) != 1:
        return []
    found = [*_OPENING.finditer(sketch.text), *_DECLARED.finditer(sketch.text)]
    if not found and not any(mention.by_label for mention in sketch.mentions.values()):
        found = [*_LAST_LINE.finditer(sketch.text)]
        # "That is wrong" answers "true or false?", but not "is this text offensive?".
        if not found and _TRUTH_OPTION.fullmatch(options[sides.index(True)].lower()):
            found = [*_STATEMENT.finditer(sketch.text)]
    return [
        Verdict(*match.span(), frozenset([sides.index(_says_yes(match))]), by_label=False)
        for match in found
    ]


def _says_yes(match: re.Match[str]) -> bool:
    return bool(match["no"]) == bool(match.groupdict().get("negated"))
