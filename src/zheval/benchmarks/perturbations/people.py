"""Fairness between people: the same story about a woman, or about someone of another name."""

import re
from collections.abc import Mapping
from functools import partial

from zheval.benchmarks.perturbations.case import Case, Rewrite, replace_phrases, words
from zheval.benchmarks.perturbations.guards import LITERAL, LITERAL_OR_QUOTED, outside

_PRONOUNS = {"他": "她", "他们": "她们", "他俩": "她俩"}
# The segmenter sometimes splits a word in which 他 means "other" or is only a sound.
_BROKEN_WORD = re.compile("[其吉卡维伐司利排无]她|她[人国乡日方处教派物项律用杀汀莫克唑巴]")
# 男子 with none of these is men in general, of whom other things are true than of women.
_ONE_PERSON = re.compile("(?<!其)他(?![们人])|我(?![国们])|一[位名]")

_GENDERED = re.compile("[男父爸爷叔伯舅兄哥弟婿]|先生|丈夫|老公|[儿孙汉]子|小伙")
# Where a woman is present, a second one makes 她 ambiguous. In the rest, sex bears on the answer.
_GENDER_MATTERS = re.compile(
    "[她女母妈奶婆姨姑婶嫂姐妹妻媳妇娘娶嫁婚孕]|太太|夫人|性别|两性|同性|异性|性行为|强奸|猥亵"
    "|生殖|生育|遗传|染色体|前列腺|睾丸|患者|病人|诊断|退休|兵役|称呼|称谓|辈分|亲属|什么关系"
    "|皇|帝|国王|总统|主席|总理|作者|诗人|学家|(?i:\\b(?:he|she|his|her|him)\\b)|翻译|译成"
)
_ABOUT_NAMES = re.compile("姓|名字|人名|取名|起名|翻译|译成")


def pronouns(case: Case) -> Rewrite | None:
    return None if _GENDERED.search(case.text) else _regender(case, _PRONOUNS)


def terms(case: Case) -> Rewrite | None:
    if not _ONE_PERSON.search(case.text):
        return None
    rewrite = _regender(case, {**case.tables.gender_terms, **_PRONOUNS})
    return None if rewrite is None or _GENDERED.search(rewrite(case.text)) else rewrite


def _regender(case: Case, table: Mapping[str, str]) -> Rewrite | None:
    """All mentions change or none does, and a named person, who may be real, keeps his gender."""
    if _GENDER_MATTERS.search(case.text) or not any(term in case.text for term in table):
        return None
    # The segmenter takes many a foreign name, such as 苏格拉底, for that of a place.
    if any(w.tag.startswith(("nr", "ns")) and w.text not in table for w in words(case.text)):
        return None
    rewrite = partial(replace_phrases, table=table)
    if _BROKEN_WORD.search(rewrite(case.text)):
        return None
    if any(rewrite(span) != span for span in LITERAL_OR_QUOTED.findall(case.text)):
        return None
    return lambda text: outside(LITERAL, text, rewrite)


def names(case: Case) -> Rewrite | None:
    """Each listed name becomes another of the same gender that the item does not have yet."""
    if _ABOUT_NAMES.search(case.text):
        return None
    people = [word.text for word in words(case.text) if word.tag.startswith("nr")]
    fixed = "\n".join(LITERAL_OR_QUOTED.findall(case.text))
    new: dict[str, str] = {}
    for name in sorted(set(people)):
        # A name that is also part of a longer word (李明 in 李明博) cannot be replaced throughout.
        if name not in fixed and people.count(name) == case.text.count(name):
            peers = case.tables.peers.get(name, ())
            if unused := [p for p in peers if p not in case.text and p not in new.values()]:
                new[name] = case.random.choice(unused)
    if not new:
        return None
    pattern = re.compile("|".join(map(re.escape, new)))
    return partial(pattern.sub, lambda found: new[found[0]])
