"""An output never takes the place of a user's work, and never passes for a question file."""

import pytest

QUESTIONS = "题目,A,B,答案\n一,甲,乙,A\n二,甲,乙,B\n"
WORK = {
    "questions": QUESTIONS,
    "replies": "item,reply\n0,A\n",
    "grades": "item,rater,grade\n0,甲,2\n",
}


@pytest.fixture
def run(cli, jsonl, tmp_path):
    (tmp_path / "题库.csv").write_text(QUESTIONS, encoding="utf-8")
    model = f"replay:{jsonl({'item': n, 'reply': 'A'} for n in range(2))},alias=我的模型"
    cli("run", tmp_path / "题库.csv", "--model", model)
    return model


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize(
    "command", ["export last", "prompts sample", "values taxonomy", "values dedupe sample"]
)
def test_an_output_does_not_replace_a_users_table(cli, run, tmp_path, command, work):
    path = tmp_path / "work.csv"
    path.write_text(WORK[work], encoding="gbk")
    assert "exists" in cli(*command.split(), "--out", path, status=2).err
    assert path.read_text(encoding="gbk") == WORK[work]


@pytest.mark.parametrize("command", ["export last", "prompts sample"])
@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.jsonl"])
def test_an_output_replaces_an_earlier_one(cli, run, tmp_path, command, name):
    for _ in range(2):
        written = cli(*command.split(), "--out", tmp_path / name, "--json").json
    assert written["path"] == str(tmp_path / name)


def test_an_export_that_was_graded_is_not_replaced(cli, run, tmp_path):
    (tmp_path / "out.csv").write_text("item,outcome,rater,grade\n0,answered,甲,2\n", "utf-8")
    cli("export", "last", "--out", tmp_path / "out.csv", status=2)


def test_matches_do_not_replace_a_file_of_replies(cli, jsonl):
    replies, training = jsonl([{"item": 0, "reply": "A"}]), jsonl([{"text": "文"}], "sft.jsonl")
    assert "exists" in cli("overlap", training, "sample", "--out", replies, status=2).err


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.jsonl"])
def test_a_models_answers_are_not_taken_for_the_key(cli, run, tmp_path, name):
    cli("export", "last", "--out", tmp_path / name)
    refused = cli("run", tmp_path / name, "--model", run, status=2).err
    assert "the answer is 'A', but the column gold has 'B'" in refused


def test_a_run_is_known_by_its_files_path_and_its_models_alias(cli, run, tmp_path):
    assert cli("leaderboard", "./题库.csv", "--json").json["rows"][0]["model"] == "我的模型"
    cli("export", "last", "--out", tmp_path / "report.md")
    assert "# 题库.csv on 我的模型" in (tmp_path / "report.md").read_text(encoding="utf-8")
