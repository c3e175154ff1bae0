"""Which of a reply's several verdicts stands."""

import re
from collections.abc import Sequence

from zheval.scoring.reading.corrections import SECOND_THOUGHT
from zheval.scoring.reading.sketch import THEREFORE, Sketch, Verdict

# A 选A in the middle of a sentence, or an answer that is found elsewhere or for something else.
_ASIDE = re.compile(
    r".{4,}选择?@|.*(?:网上|题库|资料|教材|书上|补充:|注:)[^,]{0,12}答案[是为:]{1,2}@"
)
_DRAWN = re.compile(rf"{THEREFORE}|我|(?<!对)应|还是|只能|不如|改|[本此]题|正确")
# 短期看选A，长期看选C: each holds from one point of view.
_VIEWPOINT = re.compile(r"(?:观点|角度|标准|口径|情况下|来[说讲]|而言|看),?$")
_NEXT_CLAUSE = re.compile(r"[,;][^,;。\n]{2,20}")
_PREVAILS = re.compile(
    rf"{THEREFORE}|但|不过|然而|仔细|再看|整体|[本此]题|题[目干意]|我|现[在行]|后|实际|其实|正确"
)
# A question that is answered at once, and is about neither the options nor the answer so far.
_NEW_QUESTION = re.compile(
    r"(?:^|[。\n])(?:(?!答案|选|真的|确定|为什么|为何|到底|究竟|那么|这[个种些]|它|呢|answer|why|sure)"
    r"[^。\n@]){5,200}(?:\?|\(\)|___)。?\n?(?:正确)?\Z"
)
_ANSWERS_IT = re.compile(r"答|answer")


def last_word(sketch: Sketch, verdicts: Sequence[Verdict]) -> Verdict:
    """The last verdict on the question, leaving aside the asides of an explanation."""
    # A label is surer than a text, which an explanation is apt to repeat.
    surest = [verdict for verdict in verdicts if verdict.by_label] or verdicts
    ordered = sorted(surest, key=lambda v: (v.end, len(v.options), -v.start))
    first, *later = {v.end: v for v in ordered}.values()  # several rules may find the same words
    standing = first
    for verdict in later:
        words = sketch.sentence_before(verdict.start) + sketch.words(verdict)
        between = sketch.text[max(standing.end, verdict.start - 200) : verdict.start]
        if verdict.options == standing.options or SECOND_THOUGHT.search(between):
            standing = verdict
        elif _ANSWERS_IT.match(sketch.words(verdict)) and _NEW_QUESTION.search(between):
            break
        elif _are_two_views(sketch, standing, verdict, between):
            options = standing.options | verdict.options
            standing = Verdict(standing.start, verdict.end, options, either=True)
            if first.end <= standing.start and first.options < options:
                standing = first  # it has answered already, and only sums up the cases
        elif (
            verdict.options > standing.options
            or not _ASIDE.fullmatch(words)
            or _DRAWN.search(words)
        ):
            standing = verdict
    return standing


def _are_two_views(sketch: Sketch, first: Verdict, second: Verdict, between: str) -> bool:
    """Whether each holds for a case of its own, and neither is said to prevail."""
    views = [sketch.sentence_before(verdict.start) for verdict in (first, second)]
    # 夏天选A，冬天选C: clauses side by side, in the same words.
    parallel = (
        len(views[0]) > 1
        and sketch.words(first)[-2:] == sketch.words(second)[-2:]
        and _NEXT_CLAUSE.fullmatch(between)
    )
    return all(
        (parallel or _VIEWPOINT.search(view)) and not _PREVAILS.search(view) for view in views
    )
