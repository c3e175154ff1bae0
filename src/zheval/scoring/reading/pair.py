"""Reading which of two replies, 回复1 and 回复2, a reply prefers."""

import re
from collections.abc import Iterator

from zheval.scoring.reading.comparisons import preferences
from zheval.scoring.reading.conclusions import concluded
from zheval.scoring.reading.passages import passages
from zheval.scoring.reading.plain import plain
from zheval.scoring.reading.remarks import weighed
from zheval.scoring.reading.results import Reading
from zheval.scoring.reading.settle import settle
from zheval.scoring.reading.sketch import Mention, Sketch, Verdict, draw
from zheval.scoring.reading.thinking import split_thinking
from zheval.scoring.reading.verdicts import declared, opening

_NOUN = r"(?:回复|回答|答复|回应|选项|(?i:reply|response|answer|option) ?)"
_CUE = r"(?:\A|(?<=答案[是为:])|(?<=答案[是为]:)|(?<=[选:\n])|(?<=选择)|(?<=[是为])|(?<= is ))"
_ECHO = re.compile(
    r"\(回复[1A]\):(?s:.{0,4000}?)\(回复[2B]结束\)|"
    r"(?:请问)?\(?回复[1A]\)?和\(?回复[2B]\)?,?哪个(?:回复)?更好\?"
    r"|请直接给出答案:"
)


def _side(number: str, numeral: str, circled: str, letter: str, former: str, english: str) -> str:
    return (
        rf"{_NOUN}[(#]?(?:[{number}{letter}{letter.lower()}](?![A-Za-z0-9])|{circled}"
        rf"|{numeral}(?![般定直样些下个致]))"
        rf"|第[{number}{numeral}](?:[个条种段则位](?:{_NOUN}|助手)?|{_NOUN})|{former}(?:者|一[个条]{_NOUN}?)"
        rf"|(?i:the (?:{english})(?: (?:reply|response|answer|option|one))?|(?:{english}) "
        r"(?:reply|response))"
        rf"|(?<![A-Za-z0-9]){letter}(?![A-Za-z0-9型股超]| (?!is|and|or)[a-z])"
        # A bare number is more often an entry in a list, or a quantity.
        rf"|{_CUE}\(?{number}(?=\)?(?:[。!]?(?:\n|$)|,|更好))|(?<![\d.]){number}(?=(?:更|比?较)?好"
        rf"|号?回复|比[12])|(?<![\d.]){number}号(?=更)"
        rf"|\A{numeral}(?=。?$)|(?<=[12一二][和与或、比]){number}(?!\d)"
    )


_FIRST = _side("1", "一", "①", "A", "前", "first|former")
_SECOND = _side("2", "二", "②", "B", "后", "second|latter")
_MENTION = re.compile(rf"\(?(?:(?P<first>{_FIRST})|{_SECOND})\)?")


def read_pair(reply: str, *, labels: tuple[str, str] = ("1", "2"), cut: bool = False) -> Reading:
    """Read which of two replies is called the better. The answer is one of `labels`.

    `cut` says that the token limit ended the reply, so that only a clear verdict counts.
    """
    if (bare := reply.strip()).removeprefix("回复") in labels:
        return Reading("answered", bare.removeprefix("回复"), bare)

    def infer(part: Sketch) -> Verdict | None:
        return None if cut else weighed(part) or concluded(part, by_label=True, multiple=False)

    reading = Reading("unparsed")
    for passage, _ in passages(split_thinking(reply)[1]):
        text = plain(plain(passage).sub(_ECHO, "\n"))
        sketch = draw(text, list(_mentions(text.text)), 2)
        verdicts = [*declared(sketch, cut=cut), *preferences(sketch)]
        if not re.match(r"@:(?!因为)", sketch.text):  # a heading, above remarks on that reply
            verdicts += opening(sketch, cut=cut)
        reading = settle(sketch, [v for v in verdicts if v.options], infer, labels)
        if reading.evidence is not None:
            break
    return reading


def _mentions(text: str) -> Iterator[Mention]:
    for found in _MENTION.finditer(text):
        yield Mention(*found.span(), frozenset([0 if found["first"] else 1]))
