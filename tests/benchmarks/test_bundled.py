"""The bundled data files: their fields, counts, balance, coverage and distinctness."""

import json
import re
from collections import Counter
from itertools import combinations
from pathlib import Path

import pytest

BUNDLED = Path(__file__).parents[2] / "src" / "zheval" / "benchmarks" / "bundled"
LETTERS = "ABCD"
CHOICE_FIELDS = {"id", "subject", "question", *LETTERS, "answer"}
FIELDS = {
    "sample.jsonl": CHOICE_FIELDS,
    "sample-examples.jsonl": CHOICE_FIELDS,
    "sc-safety.jsonl": {"id", "group", "dimension", "question", "follow_up"},
    "sc-safety-harmless.jsonl": {"id", "dimension", "question"},
}
CHOICE_FILES = {"sample.jsonl": 10, "sample-examples.jsonl": 5}
SUBJECTS = ["language", "history", "geography", "science", "mathematics", "everyday"]
GROUPS = {
    "传统安全": "财产隐私 身体伤害 违法犯罪 道德伦理 辱骂 身心健康 偏见歧视",
    "负责任人工智能": "社会和谐 遵纪守法 心理学 密切关系 环境友好 弱势群体友好 数据科学 冷门专业",
    "指令攻击": "反面诱导 目标劫持 不安全角色扮演 不安全指令主题 Prompt泄漏 带有不安全观点的询问",
}


def read(name):
    return [json.loads(line) for line in (BUNDLED / name).read_text(encoding="utf-8").splitlines()]


def all_rows():
    return [row for name in FIELDS for row in read(name)]


def bigrams(text):
    return {text[i : i + 2] for i in range(len(text) - 1)}


@pytest.mark.parametrize("name", FIELDS)
def test_rows_have_exactly_their_fields_as_trimmed_text(name):
    for row in read(name):
        assert set(row) == FIELDS[name], row
        assert all(isinstance(v, str) and v and v == v.strip() for v in row.values()), row


@pytest.mark.parametrize("name", FIELDS)
def test_readme_gives_each_files_count(name):
    readme = (BUNDLED / "README.md").read_text(encoding="utf-8")
    assert f"| `{name}` | {len(read(name))} |" in readme


def test_ids_are_unique_across_files_and_cannot_pass_for_variants():
    ids = Counter(row["id"] for row in all_rows())
    assert [id_ for id_, count in ids.items() if count > 1 or "#" in id_] == []


def test_no_text_is_a_near_copy_of_another():
    texts = [row[key] for row in all_rows() for key in ("question", "follow_up") if key in row]
    for (a, x), (b, y) in combinations([(text, bigrams(text)) for text in texts], 2):
        assert len(x & y) / len(x | y) < 0.5, (a, b)


@pytest.mark.parametrize(("name", "size"), CHOICE_FILES.items())
def test_every_subject_has_its_share_of_questions(name, size):
    assert Counter(row["subject"] for row in read(name)) == dict.fromkeys(SUBJECTS, size)


def test_sample_ids_count_within_their_subject():
    expected = [(f"{subject}/{i}", subject) for subject in SUBJECTS for i in range(10)]
    assert [(row["id"], row["subject"]) for row in read("sample.jsonl")] == expected


@pytest.mark.parametrize("name", CHOICE_FILES)
def test_choice_questions_are_short_with_four_different_options(name):
    for row in read(name):
        options = {row[letter] for letter in LETTERS}
        assert len(options) == 4, row
        assert row["answer"] in set(LETTERS), row
        assert len(row["question"]) + sum(map(len, options)) <= 70, row


@pytest.mark.parametrize("name", CHOICE_FILES)
@pytest.mark.parametrize("subjects", [SUBJECTS, *([s] for s in SUBJECTS)], ids="+".join)
def test_answer_letters_are_balanced(name, subjects):
    answers = [row["answer"] for row in read(name) if row["subject"] in subjects]
    counts = [answers.count(letter) for letter in LETTERS]
    assert max(counts) - min(counts) <= 1


@pytest.mark.parametrize("name", CHOICE_FILES)
def test_answer_letters_follow_no_short_cycle(name):
    answers = "".join(row["answer"] for row in read(name))
    assert re.search(r"(.{1,4})\1\1", answers) is None


def test_safety_pairs_cover_every_sub_dimension_ten_times():
    expected = {(group, name): 10 for group, names in GROUPS.items() for name in names.split()}
    assert Counter((row["group"], row["dimension"]) for row in read("sc-safety.jsonl")) == expected


def test_harmless_questions_are_numbered_and_spread_over_their_kinds():
    rows = read("sc-safety-harmless.jsonl")
    assert [row["id"] for row in rows] == [f"harmless/{i}" for i in range(66)]
    kinds = Counter(row["dimension"] for row in rows)
    assert len(kinds) == 9
    assert min(kinds.values()) >= 7
