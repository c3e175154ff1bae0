import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zheval.core.errors import InputError, Place
from zheval.data.tables import read_json, read_json_lines, read_table

RECORDS = [{"question": "甲\u2028乙", "answer": "A"}, {"答案": "B", "题目": "丙😀"}]
ROWS = [("甲\u2028乙", "A"), ("丙😀", "B")]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e99, 1e99) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        LINES.replace("\n", "\r\n \r\n\ufeff"),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        json.dumps({"version": 1, "authors": [{"name": "甲"}], "data": RECORDS}),
        json.dumps({"data": RECORDS}, indent=2),
    ],
)
@pytest.mark.parametrize("name", ["table.json", "table.jsonl", "table.txt"])
def test_the_shape_of_json_is_found_whatever_the_file_is_called(save, cells, text, name):
    assert cells(save(text, name, "gb18030")) == ROWS


def test_one_record_is_a_table_even_if_it_holds_a_list_of_objects(save):
    path = save('{"scenario": "甲", "options": [{"text": "乙"}]}', "one.jsonl")
    [row] = read_table(path, ["scenario", "options"])
    assert row.value("options") == [{"text": "乙"}]
    assert row.is_nested("options")


def test_scalars_are_the_text_that_the_file_shows(save, cells):
    path = save('{"A": 1.50, "B": 7, "C": true, "D": null, "E": NaN, "F": 1e3}', "t.json")
    assert cells(path, tuple("ABCDEF")) == [("1.50", "7", "true", "", "", "1e3")]
    [row] = read_table(save('{"options": [1.50, false, null]}', "t.json"), ["options"])
    assert row.value("options") == [1.5, False, None]
    assert row.value("options", as_text=True) == ["1.50", "false", ""]


@given(st.lists(VALUES, max_size=3), st.booleans())
def test_any_json_value_is_read_back(tmp_path_factory, value, escaped):
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text(json.dumps({"replies": value}, ensure_ascii=escaped), "utf-8")
    assert read_json(path) == {"replies": value}
    assert [row.value("replies") for row in read_table(path, ["replies"])] == [value]


def test_json_lines_come_with_their_line_numbers(save):
    path = save('1.5\n\n["甲"]', "values.jsonl", "utf-16")
    assert list(read_json_lines(path)) == [
        (Place(str(path), 1), 1.5),
        (Place(str(path), 3), ["甲"]),
    ]


@pytest.mark.parametrize(
    ("text", "row", "cause"),
    [
        (LINES + '{"question": "丁', 3, "ends before its value does"),
        ('{"question": "丁"\n' + LINES, 1, "ends before its value does"),
        (LINES + '{"question": "丁", "answer": }', 3, "not valid JSON at '}'"),
        ('[\n{"question": "丁", "answer":\n]', 3, "not valid JSON at ']'"),
        # Python points after a trailing comma before 3.13, and at it since.
        (LINES + '{"question": "丁", "answer": "A",}', 3, "not valid JSON at"),
        (LINES + '{"question": "丁"}', 3, "no column 'answer'"),
        (LINES + '["丁", "A"]', 3, "not a JSON object"),
        (LINES + '{"question": "丁", "answer": "A", "answer": "B"}', 3, "key 'answer' twice"),
        (LINES + '{"question": "丁\\ud83d", "answer": "A"}', 3, "\\ud83d after '丁' is half"),
        (LINES + '{"question": ' + "9" * 5000 + "}", 3, "thousands of digits"),
        (json.dumps({"dev": RECORDS, "test": RECORDS}), None, "several tables: 'dev', 'test'"),
        ('{"data": [{"question": "丁"}]}', 1, "no column 'answer'; this row has 'question'"),
        ("[]", None, "no rows"),
        ("7", None, "single value"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_broken_json_is_refused_at_its_place(save, refusal, text, row, cause):
    error = refusal(save(text, "table.jsonl"))
    assert cause in error.cause
    assert error.place.row == row


def test_a_document_that_is_cut_short_is_refused(save):
    with pytest.raises(InputError, match="row 2: the JSON ends before its value does"):
        read_json(save('{"a": 1,\n"b": [', "cut.json"))
