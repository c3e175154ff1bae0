"""A reply without its typography: no Markdown, LaTeX, HTML, quotation marks or spare spaces."""

import re

from zheval.scoring.reading.characters import fold
from zheval.scoring.reading.traced import Traced

_FRACTION = re.compile(r"\\[dt]?frac ?\{([^{}]{1,20})\} ?\{([^{}]{1,20})\}")
_FULL_STOP = re.compile(r"\.(?!\d)")
_NUMERAL = "[①-⑳Ⅰ-Ⅻ]"
_ANSWER_TAG = "(?:answer|final|final_answer|result|答案)"

_REWRITES = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in [
        (r"~~[^~\n]{1,200}~~", " "),  # struck out
        (rf"\\(?:boxed|fbox)|<\|begin_of_box\|>|<{_ANSWER_TAG}>", " 答案:"),
        (r"<(?:score|rating|得分)>", " 得分:"),
        (rf"</{_ANSWER_TAG}>|<\|end_of_box\|>|<br ?/?>|</p>|\\n(?![a-z])", "\n"),
        (
            r"\\(?:text(?:bf|it|rm)?|math(?:rm|bf|it|sf)|boldsymbol|displaystyle|left"
            r"|right)(?![a-z])"
            r"|[{}]|(?<!_)_(?!_)|\\(?=%)",
            "",
        ),
        (
            r"^ *+(?:[#>]++|[-+•·](?= )|```[a-z]*+)"  # headings, quotations, bullets, fences
            r"|(?<!\d)\*++|\*++(?!\d)|[`$\"]++|(?<!_)__(?!_)|(?<![A-Za-z])'|'(?![a-z])"
            r"|\\[(), ;!]|\\q?quad|</?(?:b|i|u|p|em|strong|mark|code)>",
            " ",
        ),
        (r"\\leq?(?:slant)?(?![a-z])", "≤"),
        (r"\\geq?(?:slant)?(?![a-z])", "≥"),
        (r"\^ ?\\circ", "°"),
        (r"\\pi(?![a-z])", "π"),
        (r"^ *+\||\| *+$", ""),  # the cells of a table
        (r"\|", ","),
        (r" {2,}", " "),
        # A space matters only between words, and after a letter that opens the reply.
        (r"(?<![A-Za-z0-9]) |(?<!\A[A-Z])(?<!\A [A-Z]) (?![A-Za-z0-9])", ""),
        (r"\n[\n,]++", "\n"),
        (rf"\A[\n,]++|\n\Z|(?<={_NUMERAL})[、,和与及](?={_NUMERAL}(?![正错不]))", ""),
    ]
]


def plain(reply: Traced) -> Traced:
    """Strip the typography. Every bracket becomes a round one, and every full stop `。`."""
    text = reply.respell(_FULL_STOP.sub("。", fold(reply.text)))
    text = text.edit((*f.span(), f"{f[1]}/{f[2]}") for f in _FRACTION.finditer(text.text))
    for pattern, replacement in _REWRITES:
        text = text.sub(pattern, replacement)
    return text
