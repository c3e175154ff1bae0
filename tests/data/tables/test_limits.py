import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zheval.core.errors import InputError
from zheval.data.tables import limits, read_json, read_table

SOUND = {
    "table.csv": 'question,answer\n"甲, 乙",A\n丙,B\n',
    "table.jsonl": '{"question": "甲", "answer": ["A"]}\n{"question": "\\u4e59", "answer": 1.5}\n',
}


def test_an_oversized_file_is_refused_unread(save, refusal, monkeypatch):
    path = save("[")
    os.truncate(path, limits.DOCUMENT_BYTES + 1)  # Sparse: it takes no room on disk.
    with pytest.raises(InputError, match="larger than the limit of 512 MiB"):
        read_json(path)
    monkeypatch.setattr(limits, "FILE_BYTES", limits.DOCUMENT_BYTES)
    assert "larger than the limit" in refusal(path).cause


def test_a_long_cell_is_read_and_an_endless_one_refused(save, cells, refusal):
    assert cells(save(f"question,answer\n{'字' * 200_000},A\n")) == [("字" * 200_000, "A")]
    endless = "x" * (limits.CELL_CHARACTERS + 1)
    assert "cell is longer" in refusal(save(f"question,answer\n{endless},A\n")).cause
    assert (
        "cell is longer" in refusal(save(f'{{"question":"{endless}","answer":1}}', "t.json")).cause
    )


def test_an_endless_line_is_refused(save, refusal, monkeypatch):
    monkeypatch.setattr(limits, "LINE_CHARACTERS", 100)
    error = refusal(save("question,answer\n甲,A\n" + "x," * 100))
    assert (error.place.row, "line is longer" in error.cause) == (3, True)


@pytest.mark.parametrize("depth", [limits.NESTING + 1, 100_000])
def test_deep_nesting_is_refused(save, depth):
    assert read_json(save("[" * limits.NESTING + "1" + "]" * limits.NESTING))
    with pytest.raises(InputError, match="nested more than 100 deep"):
        read_json(save("[" * depth + "]" * depth))


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [("big.csv", "question\n", "%s\n"), ("big.jsonl", "", '{"question": "%s"}\n')],
)
def test_text_formats_are_not_held_in_memory(save, name, header, line):
    path = save(header + line % ("x" * 10_000) * 2_000, name)
    tracemalloc.start()
    try:
        count = sum(1 for _ in read_table(path, ["question"]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 2_000
    assert peak < path.stat().st_size / 3


@given(st.sampled_from(sorted(SOUND)), st.integers(0, 80), st.integers(0, 9), st.binary(max_size=4))
def test_any_damage_gives_rows_or_an_input_error(tmp_path_factory, cells, name, at, lost, noise):
    sound = SOUND[name].encode()
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(sound[:at] + noise + sound[at + lost :])
    try:
        assert cells(path)
    except InputError as error:
        assert error.place.file == str(path)
        assert error.remedy


def test_importing_the_reader_loads_no_heavy_library():
    code = "import sys, zheval.data.tables; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"openpyxl", "python_calamine", "pyarrow", "numpy"} & set(loaded)


def test_the_manual_states_the_limits_that_hold():
    manual = (Path(__file__).parents[3] / "docs" / "own-data.md").read_text("utf-8")
    for name, value in vars(limits).items():
        if name.isupper() and isinstance(value, int) and name != "MIB":
            stated = f"{value // limits.MIB:,} MiB" if name.endswith("BYTES") else f" {value:,} "
            assert stated in manual, name
