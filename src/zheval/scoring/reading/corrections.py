"""Where a reply goes back on a verdict."""

import re

from zheval.scoring.reading.sketch import THEREFORE, Sketch, Verdict

_SECOND_THOUGHT = re.compile(
    r"(?P<retracted>(?:^|(?<=[。,!\n…-]))(?:[哦啊噢嗯],?)?(?:不对|错了)(?=[,!…])"
    r"|(?:我|刚才|前面|上面)[^,。\n]{0,3}(?:[算看弄搞说想记写选答][错反]|有误|错了)|"
    r"(?:之前|先前|刚才)的.{0,4}(?:有误|错)"
    r"|(?:(?:这个|该|此)答案|(?<=@,)但[这那])是?(?:不对|错|不正确)|i (?:was wrong"
    r"|made a mistake|misread)|scratch that)"
    r"|(?:^|(?<=[。,!\n…(-]))(?:等等|等一下|慢着|且慢|不(?=,)|哦不|抱歉|更正|纠正|修正"
    r"|wait|actually|no(?=,)|sorry"
    r"|correction|on second thought)"
    r"|(?<=@,)(?:但|不过)(?=我|其实|实际)|重新(?:计算|考虑|审|分析|思考|检查|看|算)|(?:再"
    r"|仔细)一?想|仔细一?看"
)
_INSISTS = re.compile(rf"应|其实|实际|才|还是|正确|对的|符合|更|^,?是|should|correct|{THEREFORE}")


def overrules(rest: Sketch, verdict: Verdict) -> bool:
    """Whether what follows a mere pause is put firmly enough to replace the verdict before it."""
    words = rest.sentence_before(verdict.start) + rest.words(verdict)
    return len(verdict.options) == 1 and _INSISTS.search(words) is not None


def correction(sketch: Sketch, verdict: Verdict) -> tuple[Sketch, bool] | None:
    """What follows a second thought about a verdict, and whether the verdict is taken back."""
    marks = list(_SECOND_THOUGHT.finditer(sketch.text, verdict.end))
    if not marks:
        return None
    # After other options have come up, "that is wrong" may be about one of those.
    others = (m.start for m in sketch.mentions.values() if m.start >= verdict.end and m.by_label)
    limit = next(others, len(sketch.text))
    retracted = any(mark["retracted"] and mark.start() < limit for mark in marks)
    return sketch.after(marks[0].end()), retracted
