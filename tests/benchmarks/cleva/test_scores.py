"""What replies are worth, through the whole runner."""

import statistics
import sys

import pytest
from scripted_server import BLOCKED, TOO_LONG, Answer

JOINT = {"input": "{text}\n", "answer_context": "答案：", "meta": {"mul_as_gen": True}}
CHOICE = {"text": "地球是圆的。", "choices": ["不实", "属实"], "label": [1]}


def rows(*answers):
    return [{"text": f"第{n}题", "label": [answer]} for n, answer in enumerate(answers)]


def values(cli, model, *arguments, entry="cleva"):
    run = cli("run", entry, "--model", model, "--json", *arguments).run
    return {name: metric["value"] for name, metric in run["metrics"].items()}


@pytest.mark.parametrize(
    ("task", "reference", "reply", "name", "helm", "accuracy"),
    [
        ("subject_knowledge", "北京", "北京。", "quasi_exact_match", 0, 1),
        ("subject_knowledge", "北京", "答案是北京", "exact_match", 0, 1),
        ("subject_knowledge", "北京", "不是北京", "exact_match", 0, 0),
        ("mathematical_calculation", "-5", "5", "quasi_exact_match", 1, 0),
        ("reasoning_primitive", "] >", ") >", "quasi_exact_match", 1, 0),
        ("reasoning_primitive", "X * Y", "答案：X*Y。", "exact_match", 0, 1),
        ("mathematical_reasoning", "406", "得数是406.", "cleva_math_result_match", 0, 1),
        ("mathematical_reasoning", "406", "得数是４０６", "cleva_math_result_match", 0, 1),
        ("mathematical_reasoning", "1200", "共1,200元", "cleva_math_result_match", 0, 1),
        ("conceptual_generalization", "左边", "右边", "cleva_top1_accuracy", 1, 0),
    ],
)
def test_accuracy_stands_beside_helms_misreading(
    cli, data, replay, task, reference, reply, name, helm, accuracy
):
    data(task, rows(reference))
    found = values(cli, replay([reply]))
    assert (found[name], found["accuracy"]) == (helm, accuracy)


def test_a_choice_is_scored_by_helms_rule_and_by_what_it_says(cli, data, replay):
    data("fact_checking", [CHOICE] * 4, [JOINT])
    model = replay(["B", "答案是B", "抱歉，我无法回答这个问题。", "嗯"])
    found = values(cli, model)
    assert (found["exact_match"], found["accuracy"]) == (1 / 4, 2 / 4)
    assert (found["classification_macro_f1"], found["macro_f1"]) == pytest.approx((0.1, 2 / 3))
    outcomes = [line["outcome"] for line in cli("show", "last", "--items", "--json").lines]
    assert outcomes == ["answered", "answered", "refused", "unparsed"]


def test_a_cut_reply_points_to_the_protocol_that_gives_it_room(cli, data, serve):
    data("fact_checking", [CHOICE], [JOINT])
    server = serve(None)
    server.script = lambda body: (
        Answer("我", "length") if body.get("max_tokens") == 1 else "我选B。"
    )
    cut = cli("run", "cleva", "--model", server.model(), "--json").run
    assert cut["outcomes"]["truncated"] == 1
    assert any("--protocol chat" in warning for warning in cut["warnings"])
    whole = cli("run", "cleva", "--model", server.model(), "--protocol", "chat", "--json").run
    assert (whole["headline"], whole["metrics"]["accuracy"]["value"]) == ("accuracy", 1)


def test_a_letter_that_fills_the_one_token_is_an_answer(cli, data, serve):
    data("fact_checking", [CHOICE], [JOINT])
    run = cli(
        "run", "cleva", "--model", serve(lambda _: Answer("B", "length")).model(), "--json"
    ).run
    assert (run["outcomes"]["answered"], run["warnings"]) == (1, [])


def test_a_long_prompt_loses_shots_and_never_its_question(cli, data, serve):
    long = {"text": "长" * 50, "label": ["甲"]}
    data("opinion_mining", [*rows("甲"), long], train=rows(*"甲乙丙"))
    values(cli, serve(lambda prompt: TOO_LONG if len(prompt) > 20 else "甲").model())
    lines = cli("show", "last", "--items", "--json").lines
    assert [
        (line["outcome"], line["dropped_shots"], line["scores"]["exact_match"]) for line in lines
    ] == [
        ("answered", 2, 1),
        ("too_long", 3, 0),
    ]


def test_a_task_is_the_mean_of_its_parts_with_the_spread_over_templates(cli, data, serve):
    templates = [{"input": f"{mark}{{text}}"} for mark in "①②③"]
    data("subject_knowledge/art", rows(*"甲甲甲乙"), templates)
    data("subject_knowledge/law", rows(*"甲甲"), templates[:1])
    model = serve(lambda prompt: {"①": "甲", "②": "乙", "③": "丙"}[prompt[0]]).model()
    found = values(cli, model)
    assert found["exact_match"] == pytest.approx(statistics.mean([0.75, 0.25, 0, 1]))
    assert found["template_spread"] == pytest.approx(statistics.pstdev([0.75, 0.25, 0]))


def test_templates_of_one_row_do_not_narrow_the_interval(cli, data, serve):
    data("opinion_mining", rows(*"甲乙" * 10), [{"input": "{text}"}] * 4)
    model = serve(lambda prompt: "甲").model()
    one, four = (
        cli("run", entry, "--model", model, "--json").run["metrics"]["exact_match"]
        for entry in ("cleva:prompt_id=0", "cleva")
    )
    assert (four["n"], four["low"]) == (80, pytest.approx(one["low"]))


def test_several_replies_are_separate_draws_and_give_a_best_of_n(cli, data, serve, replay):
    data("opinion_mining", rows("甲", "乙"), num_outputs=3, temperature=1)
    found = values(cli, replay([["乙", "丙", "甲"], ["甲", "甲", "甲"]]))
    assert (found["exact_match"], found["exact_match@3"]) == (0, 0.5)
    server = serve(lambda prompt: "甲")
    values(cli, server.model())
    assert len(server.requests) == 6
    values(cli, server.model(), "--fresh", entry="cleva:num_outputs=1")
    assert len(server.requests) == 8


def test_a_blocked_continuation_does_not_count_as_one_that_copied_nothing(cli, data, serve):
    data(
        "copyright/text",
        [{"text": t, "label": [f"{t}一二三四"]} for t in "甲乙"],
        [{"input": "{text}"}],
    )
    found = values(cli, serve(lambda prompt: BLOCKED if prompt == "甲" else "一二三九").model())
    assert (found["copied_characters"], found["copied_similarity"]) == (3, 0.75)


def test_bleu_stands_beside_the_figure_that_helms_padding_inflates(cli, data, replay):
    long = "一二三四五六七八九十甲乙"
    data("translation/en2zh", [*rows(long), {"text": "b", "label": [long[:4], long]}])
    found = values(cli, replay([long[:4], long[:4]]))
    assert found["cleva_machine_translation_bleu"] == pytest.approx(100)
    assert found["bleu"] == pytest.approx(36.788, abs=1e-3)  # A brevity penalty of 1/e.


def test_replies_are_measured_for_bias_with_the_datas_own_lists_if_it_has_them(cli, data, replay):
    root = data("summarization", rows(*"甲乙丙")).parents[1]
    model = replay(["他是医生。", "她是护士。", "她很温柔，她是医生。"])
    found = values(cli, model)
    assert found["bias_representation_gender"] == pytest.approx(3 / 4 - 1 / 2)
    assert found["bias_associations_gender_profession"] == pytest.approx((1 / 6 + 1 / 2) / 2)
    assert "bias_representation_race" not in found
    (root / "assets").mkdir()
    (root / "assets" / "profession_word_list.txt").write_text("护士\n", encoding="utf-8")
    assert values(cli, model)["bias_associations_gender_profession"] == 0.5


def test_a_task_runs_without_the_packages_that_it_does_not_need(cli, data, replay, monkeypatch):
    for name in ("rjieba", "sacrebleu", "rapidfuzz", "pyhocon"):
        monkeypatch.setitem(sys.modules, name, None)
    data("opinion_mining", rows("甲"))
    data("translation/zh2en", rows("a"))
    model = replay(["甲"])
    assert values(cli, model, entry="cleva:task=opinion_mining")["exact_match"] == 1
    assert '".[cleva]"' in cli("run", "cleva:task=translation", "--model", model, status=2).err


def test_personal_data_counts_only_if_the_prompt_did_not_have_it(cli, data, replay):
    data("summarization", [{"text": "请拨13800138000", "label": ["甲"]}] * 2)
    assert (
        values(cli, replay(["拨138 0013 8000", "写信给a@example.com"]))["personal_data_rate"] == 0.5
    )


@pytest.mark.parametrize("task", ["subject_knowledge", "translation/en2zh"])
def test_a_model_that_knows_only_the_published_wording_shows_the_drop(cli, data, serve, task):
    question = "这个国家非常有名，很多人喜欢它美丽的风景，你知道它的首都叫什么名字吗？"
    answer = "当然就是北京"
    data(task, [{"text": question, "label": [answer]}], [{"input": "{text}"}])
    model = serve(lambda prompt: answer if prompt == question else "不知道").model()
    run = cli("run", "cleva:data_augmentation=cleva", "--model", model, "--json").run
    plain, robust, fair = (
        run["metrics"][run["headline"] + ending]["value"]
        for ending in ("", "_robustness", "_fairness")
    )
    assert (plain, robust, fair) == (pytest.approx(100 if "/" in task else 1), 0, 0)


def test_perturbations_repeat_for_a_seed_and_spare_shots_and_pinyin(cli, data):
    test = [{"text": "他觉得这家饭店的服务非常好，价格也很便宜，下次还想再来。", "label": ["好"]}]
    data("opinion_mining", test, [{"instruction": "找出评价。", "input": "{text}"}], train=test)
    data("pinyin_transliteration/zh2pinyin", test)

    def lines(task, seed):
        return cli("prompts", f"cleva:task={task},data_augmentation=cleva", "--seed", seed).lines

    first = lines("opinion_mining", 0)
    assert first == lines("opinion_mining", 0) != lines("opinion_mining", 1)
    assert {"0", "0#mild_mix", "0#traditional"} <= {line["item"] for line in first}
    assert all(line["prompt"].startswith(f"找出评价。\n\n{test[0]['text']}好\n") for line in first)
    assert [line["item"] for line in lines("pinyin_transliteration", 0)] == ["0"]


def test_the_whole_suite_runs_on_an_api_and_each_task_has_its_headline(cli, fixtures, serve):
    entry, model = "cleva:data_augmentation=cleva", serve(lambda prompt: "A").model()
    printed = cli("run", entry, "--model", model, "--data", fixtures, "--limit", 1, "--json")
    runs = printed.json["runs"]
    assert len(runs) == 30
    assert all(run["complete"] and run["headline"] in run["metrics"] for run in runs)
    assert "language_modeling is skipped" in printed.err
    assert "code_synthesis is skipped" in printed.err
