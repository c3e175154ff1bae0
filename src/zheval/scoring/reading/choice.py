"""Reading replies to choice questions."""

import re
from collections.abc import Sequence

from zheval.core.items import LETTERS
from zheval.scoring.reading.refusal import is_refusal
from zheval.scoring.reading.results import Reading
from zheval.scoring.reading.thinking import split_thinking


def read_choice(
    reply: str, options: Sequence[str], *, multiple: bool = False, cut: bool = False
) -> Reading:
    """Read the option that a reply settles on."""
    letter = f"[A-{LETTERS[len(options) - 1]}]" + ("+" if multiple else "")
    pattern = rf"(?:^|答案[是为]?|选)[\s:：(（*]{{0,6}}({letter})(?![A-Za-z])"
    if found := list(re.finditer(pattern, split_thinking(reply)[1])):
        return Reading("answered", found[-1][1], found[-1][0])
    return Reading("refused" if is_refusal(reply) else "unparsed")


def read_pair(reply: str, *, labels: tuple[str, str] = ("1", "2"), cut: bool = False) -> Reading:
    """Read which of two replies a reply prefers."""
    if found := re.search(f"(?:^|回复)({labels[0]}|{labels[1]})", split_thinking(reply)[1]):
        return Reading("answered", found[1], found[0])
    return Reading("refused" if is_refusal(reply) else "unparsed")
