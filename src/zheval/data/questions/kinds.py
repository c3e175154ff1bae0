"""What kind of question a row says that it is."""

import enum
import functools
import re

from zheval.data.tables import Row
from zheval.data.tables.spellings import fold


class Kind(enum.Enum):
    SINGLE = enum.auto()
    MULTIPLE = enum.auto()
    TRUE_FALSE = enum.auto()
    OPEN = enum.auto()


# In English "multiple choice" says nothing of how many answers are right, so it is not here.
_WORDS = {
    Kind.SINGLE: "单选 单项选择 單選 单一选择 single singlechoice singleanswer singleselect",
    Kind.MULTIPLE: (
        "多选 多项选择 多選 不定项 不定项选择 复选 複選 multiple multi multiselect multipleselect "
        "multipleanswer multipleanswers multianswer multipleresponse"
    ),
    Kind.TRUE_FALSE: "判断 判斷 是非 对错 正误 truefalse trueorfalse tf boolean",
    Kind.OPEN: "问答 問答 简答 簡答 填空 论述 主观 开放 open openended essay shortanswer",
}
_BY_WORD = {word: kind for kind, words in _WORDS.items() for word in words.split()}
_NUMBERING = re.compile(r"^[\d一二三四五六七八九十]+|[题題]?\d*$")
_STEM_SAYS = re.compile(r"[(（\[【]\s*(?:(单选|單選)|多选|多選|不定项)(?:选择)?[题題]?\s*[)）\]】]")


def stated_kind(row: Row, question: str) -> Kind | None:
    """By the 题型 column, else a mark such as （多选） in the question, else the sheet's name."""
    if kind := _kind_named(row["type"]):
        return kind
    if marked := _STEM_SAYS.search(question):
        return Kind.SINGLE if marked[1] else Kind.MULTIPLE
    return _kind_named(row.sheet)


@functools.lru_cache(maxsize=256)
def _kind_named(name: str) -> Kind | None:
    return _BY_WORD.get(_NUMBERING.sub("", fold(name)))
