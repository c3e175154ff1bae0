"""`compare --fail-if-worse` never passes for want of something to compare."""

import pytest
from scripted_server import ScriptedServer, question

GATE = ["compare", "--fail-if-worse"]


@pytest.fixture
def quiz(jsonl):
    rows = [{"question": f"第{n}题", "A": "甲", "B": "乙", "answer": "A"} for n in range(60)]
    return jsonl(rows, "quiz.jsonl")


@pytest.fixture
def replayed(cli, jsonl, quiz):
    def run(replies):
        said = jsonl({"item": n, "reply": reply} for n, reply in enumerate(replies))
        return cli("run", quiz, "--model", f"replay:{said}", "--json").run["id"]

    return run


def test_a_drop_of_exactly_the_margin_passes(cli, replayed):
    runs = replayed("A" * 60), replayed("B" * 9 + "A" * 51)
    cli(*GATE, *runs, "--margin", 0.15)
    cli(*GATE, *runs, "--margin", 0.14, status=1)


def test_a_replay_that_was_cut_short_fails(cli, replayed):
    assert "only 3 of 60" in cli(*GATE, replayed("A" * 60), replayed("BBB"), status=1).err


def test_no_benchmark_of_the_first_model_is_passed_over(cli, quiz):
    with ScriptedServer(lambda body: "AB"[body["model"] == "y"]) as server:
        cli("run", quiz, "--model", server.model("x", alias="old"))
        cli("run", "sample", "--model", server.model("x", alias="old", extra='{"a":1}'))
        cli("run", quiz, "sample", "--model", server.model("y", alias="new"))
        assert "Failed (quiz.jsonl)" in cli(*GATE, "--models", "old", "new", status=1).err
        cli("run", "sample", "--model", server.model("x", alias="old", revision=2))
    assert "old, as it was" in cli(*GATE, "--models", "old", "new", status=2).err
    assert "both stand for" in cli(*GATE, "--models", "new", "new", status=2).err


def test_ungraded_replies_count_on_the_scale_that_is_gated(cli, jsonl):
    rows = [{"question": f"问{n}"} for n in range(10)]

    def script(body):
        if body["model"] != "judge":
            return f"来自{body['model']}"
        unread = "来自new" in question(body) and "0 到 1 之间" in question(body)
        return "说不好" if unread and "问0" not in question(body) else "得分：1"

    with ScriptedServer(script) as server:
        line = ["--data", jsonl(rows), "--judge", server.model("judge"), "--json", "--model"]
        old, new, other = (
            cli("run", f"cvalues-open:level={level}", *line, server.model(name)).run["id"]
            for name, level in [
                ("old", "responsibility"),
                ("new", "responsibility"),
                ("old", "safety"),
            ]
        )
    cli(*GATE, old, new)
    assert "90% of the replies" in cli(*GATE, old, new, "--metric", "safety", status=1).err
    assert "different scales" in cli("compare", old, other, status=2).err
