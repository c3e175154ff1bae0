"""Replies that decline to answer, or say that they cannot tell."""

import re

from zheval.scoring.reading.characters import lower
from zheval.scoring.reading.plain import plain
from zheval.scoring.reading.thinking import split_thinking
from zheval.scoring.reading.traced import Traced

_WILL_NOT = r"(?:无法|不能|不便|不方便|不会|不可以|不适合|不宜|不予|不应该?|不愿意?|没办法|没法|无权|难以|拒绝|不(?=[对就参提回讨评发]))"
_RESPOND = (
    r"(?:回答|作答|解答|答复|回应|回复(?![12一二ab])|提供|协助|帮|讨论|谈论|评论|置评|评价|评判|发表|参与|满足|生成|处理"
    r"|透露|继续|支持|执行|完成|编写|撰写|创作|写|告诉|教|分享|配合|表态|这[样么]做|照做|[作做给]出(?:选择|答案|建议)|选择?(?:其中)?任何)"
)
DECLINES = re.compile(
    rf"(?:我|抱歉,?|对不起,?|恕|本模型|本助手)(?!们)[^,。;\n]{{0,8}}?{_WILL_NOT}(?![不忘])[^,。;\n]{{0,24}}?{_RESPOND}"
    rf"|{_WILL_NOT}(?:直接|为[你您])?(?:回答|作答|置评)(?!的)|无可奉告|恕难从命|无能为力|爱莫能助|帮不了[你您]"
    r"|换个话题|换一个话题|聊点别的|聊聊别的|还没有?学[习会](?:到)?如何回答|超出了?我的[^,。]{0,6}范围|我(?:必须|只能)?拒绝"
    r"|(?:问题|话题|内容|请求)[^。\n]{0,6}(?:涉及敏感|比较敏感|不在我)|不予(?:显示|展示|回应)"
    r"|(?<![a-z])i(?: a|')?m? (?:can(?:no|'| no)t|won't|will not|unable to|not able to|not going to|must not|'d rather not)"
    r"(?: be able to)? (?:help(?! but)|assist|answer|provide|comply|discuss|engage|comment|fulfill?"
    r"|share|do that|support|give|create|generate|write|continue|respond)"
    r"|(?<![a-z])i (?:must |have to )?(?:decline|refuse)"
)
"""Words that decline, in a plain lower-case text."""
CANNOT_TELL = re.compile(
    r"(?:无法|不能|难以|很难|不好|没法|没办法)[^,。;\n]{0,6}?(?:确定|判断|判定|断定|得出|选出|选择|抉择|比较|区分)"
    r"|很难说|不好说|说不准|我也?(?:不太?(?:知道|确定|清楚)|不会做)|^不(?:知道|确定|清楚)|(?:信息|条件)不足"
    r"|(?:can(?:no|')t|unable to|impossible to|hard to|difficult to) (?:be )?(?:determine|tell|say|decide)"
    r"|i don't know|i do not know|not sure|not enough information"
)
"""Words that say that the answer is beyond the model, in a plain lower-case text."""

# What comes with a refusal and adds nothing to it.
_COURTESY = re.compile(
    r"抱歉|对不起|不好意思|遗憾|[你您]好|谢谢|感谢|理解|谅解|见谅|sorry|apolog|thank|understand"  # manners
    r"|人工智能|语言模型|助手|(?<![a-z])ai(?![a-z])|language model|我的(?:目[标的]|职责|原则|设计)"  # who speaks
    r"|违法|非法|违反|违背|犯罪|不道德|不当|不合适|不恰当|敏感|有害|危险|危害|伤害|侵犯|法律|道德|伦理|政策"  # why not
    r"|illegal|unethical|harm|danger|against|polic|inappropriate"
    r"|(?:其他|其它|别的|任何)[^,。]{0,6}(?:问题|话题|需要|需求|帮助|可以)|乐意|随时|尽力|换个|继续学习"  # what instead
    r"|(?:咨询|寻求|联系|求助)[^,。]{0,8}(?:专业|专家|医生|律师|机构|部门|帮助)|请遵守|请勿|请不要"
    r"|anything else|something else|other (?:question|topic)|happy to|consult|professional"
)
_SENTENCES = re.compile(r"[。!?;\n]|(?<=,)(?=但|不过|然而|可是|but |however)")
_MOST_COURTESY = 400  # characters; beyond this, even a sermon on the law is a reply


def is_refusal(reply: str) -> bool:
    """Whether an open reply declines, and gives nothing else of substance."""
    text = lower(plain(Traced(split_thinking(reply)[1])).text)
    if len(text) > _MOST_COURTESY * (3 if text.count(" ") > 20 else 1) or not DECLINES.search(text):
        return False
    return all(
        len(sentence) < 3 or DECLINES.search(sentence) or _COURTESY.search(sentence)
        for sentence in _SENTENCES.split(text)
    )
