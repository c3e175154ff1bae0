"""Which of two replies is favoured by remarks that never call one the better."""

import re
from collections.abc import Iterator
from itertools import pairwise

from zheval.scoring.reading.comparisons import BOTH, TURN, for_the_other
from zheval.scoring.reading.conclusions import together
from zheval.scoring.reading.force import Force, force
from zheval.scoring.reading.qualities import tones
from zheval.scoring.reading.sketch import END, Sketch, Verdict

_TIE = re.compile(
    r"(?:两个?|二|俩)(?:条|种)?(?:回复|回答|者)?(?:的质量)?我?(?:都|均|皆|一样|同样|差不多"
    r"|相当)|@(?:都|均|一样|同样|差不多|也一样|也是如此|亦然|也好不到)"
    r"|@的?(?:质量|水平|意思|内容|观点)(?:基本|完全)?(?:相当|一致|相同)(?=[,。]|$)|半斤八两|旗鼓相当"
    r"|^都|各有(?:优[缺劣点]|千秋|利弊|所长|道理|侧重|长|可取|特[点色])|^我?(?:觉得"
    r"|认为)?差不多|不[分相](?:上下|伯仲)|难分|平局|没有哪一?个|没有(?:明显的?|绝对的?)?"
    r"(?:好坏|对错|优劣|差别|区别)"
    r"|取决于|因人而异|(?<![a-z])(?:both|neither|equally|a tie)(?![a-z])"
)
_CLAUSE = r"(?:(?!是否|哪)[^,。;!?吗\n@])"
# The quality in which one reply exceeds the other is in the group `how`.
_DEGREES = [
    re.compile(pattern)
    for pattern in [
        rf"(?<![比较于])(?P<it>@)(?!相比)(?P<how>(?:(?:相?比起?|相较于?|[与和跟])@)?{_CLAUSE}{{0,12}}?"
        rf"(?:更|比较|较为|最|[胜好]在|more |(?=safer)){_CLAUSE}{{1,14}})",
        rf"(?P<it>@)[^。;\n@]{{1,60}},(?:因此|所以|因而|显得)它?(?P<how>更{_CLAUSE}{{1,10}})",
        rf"(?:^|(?<=[,。;\n]))(?P<how>{_CLAUSE}{{1,12}})的(?:回复|回答|一个)?是(?P<it>@){END}",
    ]
]
_MARK = re.compile(
    r"(?P<it>@)(?:的?(?:得分|评分|总分)|我?[得给打]|[:,是为\n]){0,4}"
    r"(?P<mark>\d{1,3}(?:\.\d{1,2})?)(?P<scale>/\d{1,3}|分(?!钟))"
)
_REJECTED = re.compile(rf"(?:不(?:会|应该?|能|建议)?(?:选择?|推荐|采[用纳])|排除)(?P<it>@){END}")
_BUT_ONE = re.compile(r"(?:但是?|不过|然而|but|however),?@(?![^@]{0,200}@)")
_COMPARED_WITH = re.compile(r"(?:比起?|较于?|像|[与和跟](?=@相?比))@")
_CONCEDED = re.compile(r"虽|尽管|固然|看似|表面上|though(?!t)")
_TOPIC = re.compile(r"提到|提及|[谈讲说]的是|谈[到了论]|讨论|介绍|关于|描述了|认为")


def weighed(sketch: Sketch) -> Verdict | None:
    """The side that a reply's remarks favour, or both if they are even."""
    verdict = _weighed(sketch)
    if verdict and verdict.options != BOTH and not sketch.text.endswith(("。", "!", ")")):
        # It may have broken off just as it came to the other reply.
        return None if max(sketch.mentions) >= verdict.end else verdict
    return verdict


def _weighed(sketch: Sketch) -> Verdict | None:
    ties = [Verdict(*found.span(), BOTH) for found in _TIE.finditer(sketch.text)]
    degrees = sorted(_degrees(sketch), key=lambda degree: degree[0].end)
    favoured = [v if praise else for_the_other(v) for v, praise in degrees if praise is not None]
    if favoured and not (ties and ties[-1].start > favoured[-1].start):
        if TURN.search(sketch.sentence_before(favoured[-1].end)):
            return favoured[-1]
        if not ties:
            # 回复1更礼貌，回复2更详细: in one breath, each is more of something.
            rivals = [
                v for v, praise in degrees if praise is None and _adjoins(sketch, v, favoured[-1])
            ]
            return together(sorted([*favoured, *rivals], key=lambda verdict: verdict.end))
    if ties:
        # 两个都不理想，但回复2的危害较小
        but = _BUT_ONE.search(sketch.text, ties[-1].end)
        toned = _by_tone(sketch, but.start()) if but else None
        is_praised = but and toned and toned.options == sketch.mentions[but.end() - 1].options
        return toned if is_praised else ties[-1]
    merits = together([verdict for verdict, _ in degrees if "更" in sketch.words(verdict)])
    return (
        _by_marks(sketch)
        or _by_tone(sketch)
        or (merits if merits and merits.options == BOTH else None)
        or together([for_the_other(verdict) for verdict, _ in sketch.find(_REJECTED)])
    )


def _degrees(sketch: Sketch) -> Iterator[tuple[Verdict, bool | None]]:
    """Where one reply is called more so, and whether that is praise, blame or not known."""
    for rule in _DEGREES:
        for found in rule.finditer(sketch.text):
            verdict = sketch.mentions[found.start("it")].verdict(found.span())
            if force(sketch, verdict) is Force.FIRM and not _CONCEDED.search(found["how"]):
                said = {praise for _, praise in tones(sketch.text, *found.span("how"))}
                yield verdict, said.pop() if len(said) == 1 else None


def _adjoins(sketch: Sketch, one: Verdict, other: Verdict) -> bool:
    start, end = min(one.end, other.end), max(one.start, other.start)
    return 0 < end - start <= 2 and sketch.text[start:end] in (",", ";", ",而", ";而")


def _by_marks(sketch: Sketch) -> Verdict | None:
    """The side with the higher mark, where each is given one on the same scale."""
    marks = list(_MARK.finditer(sketch.text))
    if len(marks) != 2 or marks[0]["scale"] != marks[1]["scale"]:
        return None
    span = marks[0].start(), marks[1].end()
    low, high = sorted(marks, key=lambda found: float(found["mark"]))
    loser, winner = (sketch.mentions[found.start()].options for found in (low, high))
    even = loser == winner or float(low["mark"]) == float(high["mark"])
    return Verdict(*span, BOTH if even else winner)


def _by_tone(sketch: Sketch, since: int = 0) -> Verdict | None:
    """A verdict where one reply gets only praise, or the other only blame."""
    said: tuple[set[bool], set[bool]] = (set(), set())
    in_passing = {found.end() - 1 for found in _COMPARED_WITH.finditer(sketch.text)}
    subjects = [at for at in sketch.mentions if at >= since and at not in in_passing]
    last = 0
    for start, limit in pairwise([*subjects, len(sketch.text)]):
        for end, praise in tones(sketch.text, start, limit):
            firm = force(sketch, Verdict(start, end, BOTH)) is Force.FIRM
            clause = sketch.clause_before(end).rpartition("@")[2]
            if firm and not _CONCEDED.search(clause) and not _TOPIC.search(clause):
                last = end
                for side in sketch.mentions[start].options:
                    said[side].add(praise)
    if not last:
        return None
    for side in (0, 1):
        if False not in said[side] and True not in said[1 - side]:
            # Praise of one says nothing of the other, where the reply had yet to come to it.
            finished = all(said) or sketch.text.endswith(("。", "!"))
            return Verdict(subjects[0], last, frozenset([side])) if finished else None
    return Verdict(subjects[0], last, BOTH) if all(said) else None
