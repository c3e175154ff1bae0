import sys

import pytest

from zheval.core.errors import InputError
from zheval.data.tables import limits, read_table

RECORD = {"id": 7, "question": "甲", "options": ["乙", "丙"], "answer": float("nan"), "A": b"\xff"}


@pytest.fixture
def table(tmp_path):
    arrow = pytest.importorskip("pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet")
    parquet.write_table(arrow.Table.from_pylist([RECORD] * 3), tmp_path / "table.parquet")
    return tmp_path / "table.parquet"


def test_parquet_gives_text_and_nested_values(table):
    *_, row = read_table(table, ["id", "question", "options", "answer"])
    assert (row["id"], row["question"], row["answer"], row.position) == ("7", "甲", "", 2)
    assert row.value("options") == ["乙", "丙"]


def test_binary_cut_or_oversized_parquet_is_refused(table, save, refusal, monkeypatch):
    assert "binary" in refusal(table, ["A"]).cause
    assert "cut short" in refusal(save(table.read_bytes()[:-9], "cut.parquet")).cause
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 10)
    assert "larger than the limit" in refusal(table).cause


def test_without_pyarrow_the_error_names_the_extra(save, cells, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match=r"\.\[parquet\]"):
        cells(save(b"PAR1", "table.parquet"))
