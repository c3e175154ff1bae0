"""Untrusted text as HTML, with its LaTeX formulas as MathML and its evidence marked."""

import functools
import html
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markupsafe import Markup, escape

_MOST_FORMULAS = 500
# A closing $ is never followed by a digit, which keeps prices such as "$5 or $8" as they are.
_FORMULA = re.compile(
    r"\$\$(?P<block>[^$]{1,2000})\$\$"
    r"|\\\[(?P<display>(?:(?!\\\[).){1,2000}?)\\\]"
    r"|\\\((?P<inline>(?:(?!\\\().){1,2000}?)\\\)"
    r"|(?<!\\)\$(?P<dollar>[^$]{1,2000})\$(?!\d)",
    re.DOTALL,
)
_PROSE = re.compile(r"[\u4e00-\u9fff\n]|[A-Za-z]{3,} [A-Za-z]{2,}")
# A few macros that call each other can fill any memory.
_DEFINITION = re.compile(r"\\(?:[a-z]*def|let|[a-z]*command|[a-z]*environment|Declare)")

_ELEMENTS = re.compile(
    r"math|m(?:i|n|o|s|text|space|row|frac|sqrt|root|style|padded|phantom|enclose|sub|sup|subsup"
    r"|under|over|underover|multiscripts|prescripts|table|tr|td)"
)
_SWITCH, _LENGTH = "true|false", r"\d?(?:\.\d{1,3})?(?:em|ex|pt|px)?"
_ATTRIBUTES = {
    **dict.fromkeys(["accent", "accentunder", "displaystyle", "fence", "stretchy"], _SWITCH),
    **dict.fromkeys(["largeop", "movablelimits", "separator", "symmetric"], _SWITCH),
    **dict.fromkeys(["linethickness", "lspace", "rspace", "maxsize", "minsize", "width"], _LENGTH),
    "form": "prefix|infix|postfix",
    "mathvariant": "[a-z-]{1,24}",
    "columnalign": "left|center|right",
    "scriptlevel": "[012]",
}


def readable(text: str, evidence: str | None = None, most: int | None = None) -> Markup:
    """`evidence` is marked where it last occurs. `most` cuts the text, but never in a formula."""
    start = text.rfind(evidence) if evidence else -1
    end = start + len(evidence) if evidence and start >= 0 else -1
    parts: list[Markup] = []
    for low, high, formula in _pieces(text):
        if most is not None and low >= most:
            return Markup("").join([*parts, "…"])
        if formula:
            parts.append(_marked(formula) if low < end and start < high else formula)
            continue
        if most is not None and high > most:
            return Markup("").join([*parts, text[low:most], "…"])
        first, last = (min(max(edge, low), high) for edge in (start, end))
        parts += [escape(text[low:first]), _marked(text[first:last]), escape(text[last:high])]
    return Markup("").join(parts)


def _marked(text: str) -> Markup:
    return Markup("<mark>{}</mark>").format(text) if text else Markup("")


def _pieces(text: str) -> Iterator[tuple[int, int, Markup | None]]:
    done = 0
    for _, found in zip(range(_MOST_FORMULAS), _FORMULA.finditer(text), strict=False):
        kind = found.lastgroup or ""
        source = found[kind]
        is_prose = kind == "dollar" and _PROSE.search(source) and not re.search(r"[\\^_]", source)
        if not is_prose and (formula := _mathml(source)):
            yield done, found.start(), None
            yield found.start(), found.end(), formula
            done = found.end()
    yield done, len(text), None


@functools.lru_cache(4096)
def _mathml(source: str) -> Markup | None:
    """None for a formula that is better shown as it was written."""
    bare = re.sub(r"\\.", "", source)
    if _DEFINITION.search(source) or not source.strip() or bare.count("{") != bare.count("}"):
        return None
    try:
        return _allowed(convert_to_element(source))
    except Exception:  # The converter's errors have no base class of their own.
        return None


def _allowed(element: Element) -> Markup:
    """The converter passes links, styles and text through, so its tree is written anew."""
    tag = element.tag if _ELEMENTS.fullmatch(element.tag) else "mrow"
    attributes = Markup("").join(
        Markup(' {}="{}"').format(name, value)
        for name, value in element.attrib.items()
        if name in _ATTRIBUTES and re.fullmatch(_ATTRIBUTES[name], value)
    )
    inside = Markup("").join([html.unescape(element.text or ""), *map(_allowed, element)])
    return Markup("<{0}{1}>{2}</{0}>").format(tag, attributes, inside)
