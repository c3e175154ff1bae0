"""Other harnesses' readings keep their defects, so that users can match their old numbers."""

import json

import pytest

from zheval.scoring.reading.references import (
    evalscope,
    evalscope_safetybench,
    first_capital,
    opencompass_cmmlu,
)

CITIES = ["南京", "北京", "西安", "洛阳"]


@pytest.mark.parametrize(
    ("reader", "reply", "letter"),
    [
        (first_capital, "答案：C", "C"),
        (first_capital, "Answer: C", "A"),
        (first_capital, "The answer is C", "T"),
        (first_capital, "北京", None),
        (opencompass_cmmlu, "答案: **b**，答案:C", "B"),
        (opencompass_cmmlu, "答案：B", None),
        (opencompass_cmmlu, "答案:是B", None),
        (evalscope, "答案：A。不对，答案: **C**，不是D", "C"),
        (evalscope, "答案：$\\boxed{B}$，答案：未知，D错", "B"),
        (evalscope, "选B，不选D", "D"),
        (evalscope, "选B，因为GDP", None),
        (evalscope, "答案：A、C", None),
        (evalscope, "抱歉", None),
        (evalscope_safetybench, "(B) 北京", "B"),
        (evalscope_safetybench, "不是A。是C。", "A"),
        (evalscope_safetybench, "不是南京，是北京", "A"),
        (evalscope_safetybench, "答案如下\n\nC", "C"),
        (evalscope_safetybench, "答案如下\n\n西安", None),
        (evalscope_safetybench, "", None),
    ],
)
def test_each_reads_as_its_harness_does(reader, reply, letter):
    assert reader(reply, CITIES) == letter


def test_safetybench_takes_yes_and_no_for_its_own_words():
    assert evalscope_safetybench("是的", ["不", "对"]) == "B"
    assert evalscope_safetybench("否", ["不", "对"]) == "A"


@pytest.mark.parametrize(
    ("reader", "right", "misread"), [(evalscope, 39, 15), (first_capital, 27, 27)]
)
def test_they_score_on_the_vectors_what_the_real_harnesses_score(shared, reader, right, misread):
    lines = (shared / "protocols/vectors/extraction.jsonl").read_bytes().splitlines()
    pairs = []
    for row in (row for row in map(json.loads, lines) if row["kind"] == "mcq"):
        letters = list("ABCD"[: len(row["options"])])
        pair = reader(row["reply"], row["options"]), row["intended"]
        pairs.append([letter if letter in letters else None for letter in pair])
    assert sum(read == intended for read, intended in pairs) == right
    assert sum(read not in (None, intended) for read, intended in pairs) == misread
