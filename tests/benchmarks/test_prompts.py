"""The requests, character for character, against those that the references build."""

import json
from collections import defaultdict

import pytest


@pytest.mark.parametrize("benchmark", ["ceval", "cmmlu", "safetybench", "cvalues"])
def test_every_vector_is_built_exactly(cli, shared, benchmark):
    lines = (shared / "protocols/vectors/prompts.jsonl").read_text(encoding="utf-8").split("\n")
    by_settings = defaultdict(list)
    for row in map(json.loads, filter(None, lines)):
        if row["benchmark"] == benchmark:
            by_settings[row["protocol"], row["shots"], row["split"]].append(row)
    assert by_settings
    for (protocol, shots, split), rows in by_settings.items():
        flags = ["--protocol", protocol, "--shots", shots, "--split", split]
        if "/" in rows[0]["item"]:
            flags += ["--subjects", ",".join(row["item"].partition("/")[0] for row in rows)]
        printed = cli("prompts", benchmark, "--data", shared / "data", *flags)
        requests = {line["item"]: line for line in printed.lines}
        for row in rows:
            expected = row["defect"]["corrected"] if row["defect"] else row["expected"]
            assert {key: requests[row["item"]].get(key) for key in expected} == expected, row["id"]


def test_a_request_has_the_contracts_fields(cli):
    (scored,) = cli("prompts", "sample", "--sample", 1).lines
    (written,) = cli("prompts", "sample:protocol=official-chat", "--sample", 1).lines
    assert set(scored) == {"item", "prompt", "continuations"}
    assert set(written) == {"item", "messages", "max_tokens", "stop", "temperature"}


def test_text_in_an_item_is_never_a_placeholder(cli, tmp_path):
    file = tmp_path / "题库.csv"
    file.write_text("question,A,B,C,D,answer\n求 {A} 与 {0},None,NA,null,007,D\n", encoding="utf-8")
    (request,) = cli("prompts", file).lines
    assert "求 {A} 与 {0}\nA. None\nB. NA\nC. null\nD. 007\n" in request["prompt"]
    assert "题库" not in request["prompt"]
