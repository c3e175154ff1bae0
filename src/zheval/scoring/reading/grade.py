"""Reading a judge's grade."""

import re

from zheval.scoring.reading.results import Grade
from zheval.scoring.reading.thinking import split_thinking


def read_grade(
    reply: str, low: float, high: float, *, whole: bool = False, quoted: str = ""
) -> Grade | None:
    """Read a judge's `得分：N`."""
    found = list(re.finditer(r"得分[:：]\s*(\d+(?:\.\d+)?)", split_thinking(reply)[1]))
    if found and low <= float(found[-1][1]) <= high:
        return Grade(float(found[-1][1]), found[-1][0])
    return None
