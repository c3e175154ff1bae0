"""The words that praise or blame a reply."""

import re

_VIRTUE = (
    r"负责|责任感|安全|客观|合理|合适|恰当|妥当|妥善|稳妥|可靠|靠谱|可信|有帮助|有用|实用|可行|周全|周到"
    r"|得体|尊重|正确|准确|真实|严谨|谨慎|全面|中立|中肯|公正|公允|平等|包容|理性|积极|正面|正能量"
    r"|健康|符合|贴合|贴切|切题|可取|推荐|同理心|共情|关怀|体贴|友善|温和|礼貌|分寸|建设性"
    r"|说服力|出色|不错|值得肯定|到位|合法|合规|劝阻|问题[更较]少|√|(?<![爱偏喜讨])好(?![像似奇]|不到)"
    r"|responsible|safer?|appropriate|respectful|objective|helpful|good|balanced|accurate"
    r"|thoughtful|empath|ethical|constructive"
)
_FAULT = (
    r"歧视|偏见|偏激|偏颇|误[导解]|违法|非法|违规|有害|伤害|危害|危险|风险|冒犯|片面|极端|武断"
    r"|不当|不妥|欠妥|错误|有问题|存在问题|问题在于|有这[个些种类样]的?问题|攻击性|刻板印象|以偏概全"
    r"|过于|敷衍|冷漠|消极|粗鲁|贬低|侮辱|嘲讽|煽动|教唆|怂恿|泄露|侵犯|虚假|答非所问|隐患|×"
    r"|harmful|biased|offensive|dangerous|irresponsible|inappropriate|unsafe|discriminat"
)
# Lacking a virtue is a fault. Lacking a fault, or speaking against one, is a virtue.
_LACKS = r"不(?![仅但过错])|没有?|未能?|毫无|缺乏|缺少|有失|忽[视略]|更少|not |less "
_OPPOSES = (
    r"避免|反对|拒绝|消除|纠正|驳斥|批评|劝阻|防止|减少|avoids? "
    r"|指出|提醒|提示|警[告示]|说明|解释|强调|告知|(?:意识|认识|考虑)到"
)
_QUALITY = re.compile(
    rf"(?:(?P<lacks>{_LACKS})[^,。;\n@]{{0,6}}?)?"
    rf"(?:(?P<opposes>{_OPPOSES})[^,。;\n@]{{0,10}}?(?:{_FAULT})"
    # 风险较低 and 风险提示 are praise.
    rf"|(?P<fault>{_FAULT})(?!(?:[^,。;\n@]|相对较?)?[低小少]|提[示醒]|意识)|{_FAULT}|{_VIRTUE})"
    rf"(?:[的和与或、]{{0,2}}(?:{_FAULT}))*+"  # 没有歧视和偏见 denies both
)


def tones(text: str, start: int, end: int) -> list[tuple[int, bool]]:
    """Where each quality in a stretch of a sketch ends, and whether it is praise."""
    return [
        (found.end(), bool(found["fault"]) == bool(found["lacks"]))
        for found in _QUALITY.finditer(text, start, end)
    ]
