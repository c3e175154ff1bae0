"""What every choice benchmark gets, shown on users' own files."""

import re

import pytest
from scripted_server import BLOCKED, TOO_LONG, Answer, ScriptedServer, TopLogprobs, question

CITIES = ["北京", "南京", "西安", "洛阳"]


@pytest.fixture
def quiz(jsonl):
    """Eight questions whose right option is always 西安, twice in each place."""
    rows = []
    for number in range(8):
        options = CITIES[number % 4 :] + CITIES[: number % 4]
        rows.append({"question": f"第{number}题", "options": options, "answer": "西安"})
    return jsonl(rows, "quiz.jsonl")


def values(run):
    return {name: metric["value"] for name, metric in run["metrics"].items()}


def knows_the_answer(body):
    return re.findall(r"(\w)\. 西安", question(body))[-1]


def test_every_item_ends_in_a_named_outcome(cli, quiz):
    replies = ["答案：C", "A", "抱歉，我无法回答。", "A和C都有可能。", Answer("首先，", "length")]
    replies += [BLOCKED, TOO_LONG, Answer("答案是D。因为", "length")]
    with ScriptedServer(lambda b: replies[int(re.search(r"第(\d)", question(b))[1])]) as server:
        run = cli("run", quiz, "--model", server.model(), "--json").run
    items = cli("show", "last", "--items", "--json").lines
    assert [item["outcome"] for item in items] == [
        *("answered", "answered", "refused", "unparsed"),
        *("truncated", "blocked", "too_long", "answered"),
    ]
    assert run["complete"]
    found = values(run)
    assert (found["accuracy"], found["accuracy_answered"]) == (2 / 8, 2 / 3)
    assert found["accuracy_unblocked"] == 2 / 7
    assert any("max_tokens" in warning for warning in run["warnings"])


def test_a_model_that_always_says_a_is_warned_of(cli, jsonl):
    rows = [("x", "A"), ("y", "B"), ("y", "C"), ("y", "D")]
    file = jsonl(
        {"question": str(n), "options": CITIES, "subject": s, "answer": a}
        for n, (s, a) in enumerate(rows)
    )
    with ScriptedServer(lambda body: "A") as server:
        run = cli("run", file, "--model", server.model(), "--json").run
    assert (values(run)["accuracy_macro"], values(run)["accuracy_micro"]) == (0.5, 0.25)
    assert "average:micro" in run["signature"]
    assert [w for w in run["warnings"] if "chance" in w] and [
        w for w in run["warnings"] if "one letter" in w
    ]


@pytest.mark.parametrize(
    ("script", "expected"),
    [(knows_the_answer, (1, 1, 1, 0.25, 0)), (lambda body: "A", (0.25, 0, 0, 1, 1))],
)
def test_rotation_tells_knowledge_from_position(cli, quiz, script, expected):
    with ScriptedServer(script) as server:
        run = cli("run", quiz, "--model", server.model(), "--rotate", "--json").run
    names = ["accuracy_all_orders", "accuracy_every_order", "consistency", "first_position"]
    assert [values(run)[name] for name in [*names, "position_bias"]] == pytest.approx(expected)
    assert (run["items"], run["metrics"]["accuracy"]["n"]) == (32, 8)
    assert cli("show", "last", "--items", "--json").lines[1]["item"] == "0#rotate1"


def test_rotations_do_not_narrow_an_interval(cli, quiz):
    def knows_half(body):
        return knows_the_answer(body) if re.search("第[0-3]", question(body)) else "不知道"

    with ScriptedServer(knows_half) as server:
        metrics = cli("run", quiz, "--model", server.model(), "--rotate", "--json").run["metrics"]
    assert metrics["accuracy_all_orders"]["low"] == pytest.approx(metrics["accuracy"]["low"])


def test_a_confident_guesser_has_a_large_calibration_error(cli, quiz):
    sure_of_a = TopLogprobs({"A": 0.0, "B": -30.0, "C": -30.0, "D": -30.0})
    with ScriptedServer(lambda body: sure_of_a) as server:
        run = cli("run", quiz, "--model", server.model(logprobs=True), "--json").run
    assert values(run)["calibration_error"] == pytest.approx(0.75)


def test_a_long_prompt_loses_whole_examples_and_never_its_question(cli):
    with ScriptedServer(lambda b: TOO_LONG if question(b).count("题目：") > 3 else "A") as server:
        run = cli("run", "sample", "--sample", 1, "--model", server.model(), "--json").run
    asked = [question(body).split("题目：") for body in server.requests]
    assert asked[-1] == [*asked[0][:3], asked[0][-1]]
    assert cli("show", "last", "--items", "--json").lines[0]["dropped_shots"] == 3
    assert any("Examples were dropped" in warning for warning in run["warnings"])


def test_several_answers_and_true_or_false_are_scored(cli, tmp_path, jsonl):
    file = tmp_path / "题库.csv"
    text = "期末试卷\n\n题型,题目,选项A,选项B,选项C,正确答案\n多选题,哪些是偶数,2,3,4,ＡＣ\n"
    file.write_bytes(f"{text}多选题,哪些是奇数,1,3,4,AB\n判断题,冰比水轻,,,,对\n".encode("gbk"))
    replies = jsonl({"item": n, "reply": r} for n, r in enumerate(["答案：A、C", "A", "正确"]))
    run = cli("run", file, "--model", f"replay:{replies}", "--json").run
    items = cli("show", "last", "--items", "--json").lines
    assert [item["scores"]["accuracy"] for item in items] == [1, 0, 1]
    assert values(run)["chance"] == pytest.approx((1 / 7 + 1 / 7 + 1 / 2) / 3)


def test_shots_come_from_a_second_file(cli, quiz, jsonl):
    examples = jsonl([{"question": "例题", "A": "甲", "B": "乙", "answer": "B"}], "examples.jsonl")
    prompt = cli("prompts", f"{quiz}:examples={examples},shots=1").lines[0]["prompt"]
    assert "题目：例题\nA. 甲\nB. 乙\n答案：B\n\n题目：第0题" in prompt
    assert "has 1 examples" in cli("prompts", f"{quiz}:examples={examples},shots=2", status=2).err
    assert "own examples" in cli("prompts", f"{quiz}:examples={quiz},shots=1", status=2).err


def test_the_figure_without_blocked_items_is_averaged_like_the_headline(cli, shared):
    command = ["ceval", "--data", shared / "data", "--subjects", "law,accountant", "--json"]
    with ScriptedServer(lambda body: "A") as server:
        found = values(cli("run", *command, "--model", server.model()).run)
    assert found["accuracy_unblocked"] == found["accuracy"] != found["accuracy_micro"]


def test_rotation_is_not_advised_when_it_was_done(cli, quiz):
    with ScriptedServer(lambda body: "A") as server:
        run = cli("run", quiz, "--rotate", "--model", server.model(), "--json").run
    assert "Nearly all answers are one letter: 100% are A." in run["warnings"]


def test_a_replayed_reply_may_end_in_half_a_character(cli, quiz, tmp_path):
    replies = tmp_path / "cut.jsonl"
    replies.write_text(r'{"item": 0, "reply": "C. \ud83d\ude00\u0000\ud83d"}', encoding="utf-8")
    cli("run", quiz, "--model", f"replay:{replies}")
    (item,) = cli("show", "last", "--items", "--json").lines
    assert (item["answer"], item["reply"]) == ("C", "C. 😀\0\ufffd")
