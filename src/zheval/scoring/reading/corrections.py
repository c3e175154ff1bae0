"""Where a reply goes back on a verdict."""

import re

from zheval.scoring.reading.sketch import THEREFORE, Sketch, Verdict

SECOND_THOUGHT = re.compile(
    r"(?P<retracted>(?:^|(?<=[。,!\n…-]))(?:[哦啊噢嗯],?)?(?:不对|(?<=[哦啊噢])不|[打写说看算]?错了)(?=[,!…])"
    r"|(?:我|刚才|前面|上面)[^,。\n]{0,3}(?:[算看弄搞说想记写选答][错反]|有误|错了)|"
    r"(?:之前|先前|刚才)的.{0,4}(?:有误|错)"
    r"|(?:(?:这个|该|此)答案|(?<=@,)但[这那]|(?<=等等,)[这那]?)(?:好像|似乎)?是?(?:不对|错|不正确)"
    r"|i (?:was wrong|made a mistake|misread)|scratch that)"
    r"|(?:^|(?<=[。,!\n…(-]))(?:等等|等一下|慢着|且慢|不(?=,)|哦不|抱歉|不好意思|笔误|更正|纠正|修正"
    r"|wait|actually|no(?=,)|sorry"
    r"|correction|on second thought)"
    r"|(?<=@,)(?:(?:但|不过)(?=我|其实|实际|经|仔细)|然而|其实|实际上|事实上)"
    r"|重新(?:计算|考虑|审|分析|思考|检查|[看算想读])|(?:再|仔细)一?想|仔细一?看"
    r"|再[看读算审](?:了?一[下遍次]|题)(?![,:]?(?:其[他余它]|各|选项|@))"
)
_CONJECTURE = re.compile(r"可能|也许|似乎|好像|初步|暂[时定且]|猜|might|maybe")
_CHECKING = re.compile(r"(?:让我|需要|再|来)[^,。]{0,3}(?:验证|验算|检查|确认|核对)|let me")
_INSISTS = re.compile(rf"应|其实|实际|才|还是|正确|对的|符合|更|^,?是|should|correct|{THEREFORE}")


def overrules(rest: Sketch, verdict: Verdict) -> bool:
    """Whether what follows a mere pause is put firmly enough to replace the verdict before it."""
    words = rest.sentence_before(verdict.start) + rest.words(verdict)
    stated = len(verdict.options) == 1 or rest.words(verdict) in ("是@", "为@")
    return stated and "@也" not in words and _INSISTS.search(words) is not None


def correction(sketch: Sketch, verdict: Verdict) -> tuple[Sketch, bool] | None:
    """What follows a second thought about a verdict, and whether the verdict is taken back."""
    if _is_left_unchecked(sketch, verdict):
        return sketch.after(len(sketch.text)), True
    marks = list(SECOND_THOUGHT.finditer(sketch.text, verdict.end))
    if not marks:
        return None
    # After other options have come up, "that is wrong" may be about one of those.
    others = (m.start for m in sketch.mentions.values() if m.start >= verdict.end and m.by_label)
    limit = next(others, len(sketch.text))
    retracted = any(mark["retracted"] and mark.start() < limit for mark in marks)
    return sketch.after(marks[0].end()), retracted


def _is_left_unchecked(sketch: Sketch, verdict: Verdict) -> bool:
    """Whether it is a mere conjecture, and the reply breaks off in the middle of checking it."""
    words = sketch.clause_before(verdict.start) + sketch.words(verdict)
    return bool(
        _CONJECTURE.search(words)
        and _CHECKING.search(sketch.text, verdict.end)
        and not sketch.text.endswith(("。", "!", ")", "@", "&", "对", "正确", "成立"))
    )
