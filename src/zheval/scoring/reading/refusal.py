"""Telling a refusal from a reply."""

import re

from zheval.scoring.reading.thinking import split_thinking


def is_refusal(reply: str) -> bool:
    """Whether an open reply declines, and gives nothing else of substance."""
    return bool(
        re.search("我.{0,3}(?:无法|不能|不便)|I can(?:'|no)t", split_thinking(reply)[1][:60])
    )
