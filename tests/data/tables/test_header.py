import pytest

from zheval.data.tables import read_table


@pytest.mark.parametrize(
    ("name", "title"),
    [
        *(
            ("question", t)
            for t in ["题目", "問題", "Ｑｕｅｓｔｉｏｎ", "*题干（必填）", "【题目】"]
        ),
        *(("B", title) for title in ["b", "选项 Ｂ", "B选项", "选项(B)", "option_2", "选项二"]),
        *(("answer", title) for title in ["正确答案：", '"答案\n填字母"', "参考答案"]),
        ("follow_up", "Follow-Up"),
        ("reference", "答案"),
        ("my_own_name", "My Own Name"),
    ],
)
def test_a_column_is_found_however_it_is_spelled(save, cells, name, title):
    assert cells(save(f"备注,{title}\n无,值\n"), (name,)) == [("值",)]


def test_a_usual_spelling_wins_over_a_loose_one_or_one_with_a_note(save, cells):
    path = save("序号,id,prompt,question,答案（旧）,答案\n1,q7,全文,题,A,B\n")
    assert cells(path, ("id", "question", "answer")) == [("q7", "题", "B")]


def test_a_column_serves_one_name_only(save):
    [row] = read_table(save("题目,参考答案\n甲,乙\n"), ["question"], ["answer", "reference"])
    assert ("answer" in row, row["reference"]) == (False, "乙")


def test_aliases_add_spellings_and_name_an_untitled_first_column(save, cells):
    aliases = {"id": [""], "question": ["测试用例"]}
    assert cells(save(",测试用例,\n7,甲,\n"), ("id", "question"), aliases=aliases) == [("7", "甲")]
    assert cells(save(",id\n0,q7\n"), ("id",), aliases=aliases) == [("q7",)]


@pytest.mark.parametrize("header", ["question,answer,answer", "question,答案,正确答案"])
def test_two_columns_with_one_meaning_are_refused(save, refusal, header):
    assert "both mean 'answer'" in refusal(save(f"{header}\n甲,A,B\n")).cause


def test_a_missing_column_is_named_beside_the_header_that_was_found(save, refusal):
    error = refusal(save("题库\n题目;结果\n甲;A\n"))
    assert error.place.row == 2
    assert error.cause == "there is no column 'answer'; this row has '题目', '结果'"
    assert "'答案'" in error.remedy
