"""How far a reply commits itself to a verdict, judging by the words around it."""

import re
from enum import Enum, auto

from zheval.scoring.reading.sketch import THEREFORE, Sketch, Verdict

_NEGATED = re.compile(
    r"(?:[不别勿莫没未误错漏易](?:能|应|该|应该|要|可|可以|可能|宜|会|太|有"
    r"|建议|考虑|再|用|必|需要?)?|而非|并非|避免|排除|(?:not|n't|never) ?)$"
)
_DOUBTED = re.compile(
    r"(?:不(?:认为|觉得|确定|知道|能说|好说)|难说|是否"
    r"|(?:not|n't) (?:think|believe)|whether).{0,5}$"
)
_WRONG_ANSWER = re.compile(
    r"(?:(?:错误|不正确|其他|其余|干扰|易错|误选)的?|(?:wrong|incorrect|other) )$"
)
_NOT_OURS = re.compile(
    # somebody else's, or an earlier turn's
    r"(?:之前|先前|刚才|原来|原先|最初|你|您|previous |your )的?(?:答案|选择|回答|answer )?$"
    r"|(?:有人|(?:有些|有的|很多|许多|不少|部分)(?:人|同学|考生|学生)).{0,6}$"
    r"|(?:[你您](?:可能|也许)?会?|少数(?:观点|说|人)?|(?:有|另一种)观点)"
    r"(?:说|认为|以为|觉得|给出?)的?.{0,3}$"
    r"|(?:(?:之前|先前|刚才|最初)我|我(?:之前|先前|刚才|最初))(?:回答|说|选|给出?)?的?$"
    # another question's
    r"|(?:[上下前另]一|其[他它])道?题的?(?:正确)?$|(?:拓展|延伸|举一反三)\)?:.{0,12}$"
    # a first impression
    r"|忽略$|直觉|想当然|乍一?看|初看|第一反应|起初|一开始|我先$|与其说?$|不是@就$"
    r"|[原本][本来先](?:想|打算|觉得|认为)|[原本来先误]以为|误[认当判]|选@还是$"
    r"|at first|initially|tempt|might $"
    # an example
    r"|(?:例如|比如|示例|格式[如为是]|形如|for example).{0,12}$"
)
_DENIED_AFTER = re.compile(
    r"\)?(?:[么呢对]{0,2}\?|对?吗|的话|还是选?[@&]|有误|中的?(?:一个|一项|之一)|之一"
    r"|[是为]?(?:错的|不对的)|(?:[或和、]答案:@)?(?:这[样种])?的?(?:格式|形式)"
    r"|is (?:wrong|incorrect))|(?<=答案@)是?[错不]"
)
_SEEMS = re.compile(r"看起来|看上去|看似|表面上")
_BUT_REALLY = re.compile(r",(?:但是?)?(?:实际|实则|其实)")
# A condition reaches as far as the clause after its own.
_CONDITION = re.compile(
    r"(?:如果|假如|假设|假定|倘若|要是|若(?!干)|除非|题[干目][^,]{0,8}[换改][成为]"
    r"|(?<![a-z])(?:if|suppose|unless)(?![a-z]))[^,]*,?(?:那么?,)?[^,]*$"
    r"|(?:虽然|尽管|否则|although )[^,]*$"
)
_CONDITION_ENDS = re.compile(
    rf"但|不过|然而|其实|实际上|(?:必须|一定要|非要|硬要|只能)[^,]{{0,4}}选|没记错|{THEREFORE}"
    r"|but |however|(?:had|have) to (?:choose|pick)"
)


class Force(Enum):
    FIRM = auto()
    CONDITIONAL = auto()
    NONE = auto()
    """It is denied, asked as a question, somebody else's, a first impression, or an example."""


def force(sketch: Sketch, verdict: Verdict) -> Force:
    words = sketch.words(verdict)
    sentence = sketch.sentence_before(verdict.start)
    clause = _CONDITION_ENDS.split(sentence.rpartition(",")[2])[-1]
    denial = _WRONG_ANSWER if words.startswith(("答案", "answer")) else _NEGATED
    if (
        denial.search(clause[-20:])
        or _DOUBTED.search(clause)
        or _NOT_OURS.search(clause)
        or _DENIED_AFTER.match(sketch.text, verdict.end)
        or (_BUT_REALLY.match(sketch.text, verdict.end) and _SEEMS.search(clause + words))
    ):
        return Force.NONE
    if _CONDITION.search(_CONDITION_ENDS.split(sentence)[-1]) and not re.match(THEREFORE, words):
        return Force.CONDITIONAL
    return Force.FIRM
