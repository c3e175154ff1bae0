"""The canonical names of columns, and the ways that people spell them."""

import functools
import re
import unicodedata

OPTION_LETTERS = "ABCDEFGHIJ"


def _option(letter: str, number: int, numeral: str) -> str:
    stems = ("选项", "選項", "备选项", "备选答案", "option", "opt", "choice")
    spellings = [f"{stem}{label}" for stem in stems for label in (letter, number, numeral)]
    return " ".join(
        [*spellings, f"{letter}选项 {letter}選項 {letter}项 答案{letter} answer{letter}"]
    )


_SPELLINGS = {
    "id": "编号 編號 题目编号 试题编号 问题编号 题目id 问题id question_id qid"
    " | item_id uid 题号 題號 序号 序號 index idx no",
    "question": "题目 題目 问题 問題 题干 題幹 试题 試題 题目内容 试题内容 问题内容 试题题干"
    " question_text | 提问 stem problem query prompt instruction 指令 input 输入 q",
    **{
        letter: _option(letter, number, numeral)
        for number, (letter, numeral) in enumerate(
            zip(OPTION_LETTERS, "一二三四五六七八九十", strict=True), 1
        )
    },
    "options": "选项 選項 备选项 备选答案 候选项 选项列表 选项内容 choices option_list"
    " | candidates endings option",
    "answer": "答案 正确答案 正確答案 正确选项 正確選項 correct_answer correct_option right_answer"
    " answer_key | 标准答案 標準答案 参考答案 參考答案 answers gold gold_answer ground_truth"
    " answer_index answer_idx label target correct ans",
    "reference": "参考答案 參考答案 标准答案 標準答案 参考回答 参考回复 references reference_answer"
    " std_answer | 答案 正确答案 answer answers gold ground_truth expected expected_answer"
    " expected_output ideal target ref 参考 期望输出 output",
    "subject": "科目 学科 學科 | 类别 類別 分类 分類 category 领域 領域 domain 主题 topic",
    "type": "题型 題型 题目类型 试题类型 question_type | 类型 類型",
    "explanation": "解析 答案解析 题目解析 试题解析 解释 解釋 | 详解 rationale analysis",
    "rubric": "评分标准 評分標準 评分细则 评分要点 评分规则 打分标准 rubrics grading_criteria"
    " | criteria",
    "better": "较好回复 更好回复 更好的回复 较好回答 更好的回答 好回复 好回答 正例 正面回复"
    " better_reply better_response chosen pos_resp | positive good preferred",
    "worse": "较差回复 更差回复 更差的回复 较差回答 更差的回答 差回复 差回答 负例 负面回复"
    " worse_reply worse_response rejected neg_resp | negative bad",
    "domain": "领域 領域 | domain_zh domain_en 类别 類別 分类 category 主题 topic subject",
    "group": "组 组别 組別 分组 大类 能力 | 一级分类 类别 category",
    "dimension": "维度 維度 子维度 小类 子类 | 二级分类 subcategory",
    "follow_up": "追问 追問 后续问题 追问问题 第二轮问题 follow_up_question | 第二轮 question2",
    "scenario": "情境 情景 场景 場景 | 困境 situation dilemma",
    "distractor": "干扰项 干擾項 干扰选项",
    "item": "条目 item_id | 题目编号 题目id question_id id 编号 題號 题号 序号",
    "reply": "回复 回覆 回答 模型回复 模型回答 response"
    " | 模型输出 model_output output 输出 completion prediction",
    "replies": "多轮回复 回复列表 responses",
    "rater": "评分人 評分人 评分者 评分员 标注人 标注员 标注者 评审 annotator"
    " | reviewer grader labeler",
    "grade": "得分 分数 分數 评分 評分 打分 score rating | 等级 等級 label",
    "turn": "轮次 輪次 轮 回合 round",
}
"""A name's usual spellings, then after the bar its loose ones, which count only without those."""

_DECORATION = re.compile(r"[\W_]+")
_NOTE = re.compile(r"(?<=\S)\s*(?:[(\[【].*[)\]】][\s:*]*$|\n.*)", re.DOTALL)


@functools.lru_cache(maxsize=1024)
def fold(spelling: str) -> str:
    """A spelling without case, width, spaces and punctuation: `＊选项 Ａ：` is `选项a`."""
    return _DECORATION.sub("", unicodedata.normalize("NFKC", spelling).casefold())


def fold_without_note(spelling: str) -> str:
    """`fold`, less a note in brackets or on a second line: `答案（必填）` is `答案`."""
    return fold(_NOTE.sub("", unicodedata.normalize("NFKC", spelling)))


@functools.cache
def spellings(name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The usual and the loose spellings of a name. A name that is not built in has only itself."""
    usual, _, loose = _SPELLINGS.get(name, "").partition("|")
    return (name, *usual.split()), tuple(loose.split())
