"""C-Eval and CMMLU, scored from recorded replies."""

import asyncio
import shutil

import pytest

from zheval import Context, Reply
from zheval.benchmarks.cmmlu import Cmmlu
from zheval.core.items import Item
from zheval.core.requests import Likelihood, Turn


def test_replaying_bluelm_gives_its_published_figures(cli, shared):
    replies = shared / "data/recorded/cmmlu-runs/cmmlu-test.BlueLM-7B-Chat-0-shot.replies.jsonl"
    flags = ["--shots", 0, "--data", shared / "data", "--json"]
    run = cli("run", "cmmlu", "--model", f"replay:{replies}", *flags).run
    values = {name: round(100 * metric["value"], 2) for name, metric in run["metrics"].items()}
    assert (values["accuracy_micro"], values["accuracy_macro"]) == (77.05, 76.07)
    assert run["metrics"]["accuracy"] == run["metrics"]["accuracy_macro"]
    assert (run["items"], run["outcomes"]["answered"], run["warnings"]) == (11582, 11582, [])
    groups = run["groups"]
    assert (len(groups["subject"]), len(groups["category"])) == (67, 4)
    assert groups["subset"]["china_specific"]["accuracy"]["n"] == 2572


def test_hard_is_the_mean_of_its_eight_subjects(cli, shared):
    folder = shared / "data/recorded/seaeval"
    model = f"replay:{folder}/ceval-val.sailor_7b_chat.shuffled.jsonl"
    run = cli("run", "ceval:shots=0", "--model", model, "--data", folder / "shuffled", "--json").run
    hard = ["advanced_mathematics", "discrete_mathematics", "probability_and_statistics"]
    hard += ["college_chemistry", "college_physics"]
    hard += ["high_school_mathematics", "high_school_chemistry", "high_school_physics"]
    mean = sum(run["groups"]["subject"][name]["accuracy"]["value"] for name in hard) / 8
    assert run["groups"]["subset"]["hard"]["accuracy"]["value"] == pytest.approx(mean)
    assert any("differs from the pinned release" in warning for warning in run["warnings"])


def test_an_unlabelled_split_gives_predictions_and_no_accuracy(cli, shared, jsonl):
    model = f"replay:{jsonl([{'item': 'law/0', 'reply': '答案是C'}])}"
    run = cli(
        "run",
        "ceval:split=test,subjects=law",
        "--model",
        model,
        "--data",
        shared / "data",
        "--json",
    ).run
    assert run["complete"] and run["metrics"] == {}
    (item,) = cli("show", "last", "--items", "--json").lines
    assert (item["answer"], item["gold"], item["scores"]) == ("C", None, {})


def test_a_peers_reading_stands_beside_ours(cli, shared, jsonl):
    model = f"replay:{jsonl([{'item': 'agronomy/0', 'reply': '答案：B'}])}"
    spec = "cmmlu:protocol=opencompass,subjects=agronomy"
    metrics = cli("run", spec, "--model", model, "--data", shared / "data", "--json").run["metrics"]
    assert (metrics["accuracy"]["value"], metrics["accuracy_reference"]["value"]) == (1, 0)


def test_a_damaged_file_is_refused_before_the_model_loads(cli, shared, tmp_path):
    for split in ("dev", "test"):
        (tmp_path / "cmmlu" / split).mkdir(parents=True)
        shutil.copyfile(
            shared / f"data/cmmlu/data/{split}/arts.csv", tmp_path / f"cmmlu/{split}/arts.csv"
        )
    with (tmp_path / "cmmlu/test/arts.csv").open("a", encoding="utf-8") as file:
        file.write("999,问题,甲,乙\n")
    error = cli("run", "cmmlu", "--model", "deepseek:x", "--data", tmp_path, status=2).err
    assert "arts.csv, row 162" in error


class OneTokenACharacter:
    async def count_tokens(self, text):
        return len(text)

    async def loglikelihood(self, prompt, continuations):
        return Turn(Likelihood(prompt, tuple(continuations)), Reply())


@pytest.mark.parametrize(
    ("question", "shots", "kept"),
    [
        (10, [100, 200, 300], [100, 200, 300]),
        (10, [600, 900, 100, 500], [600, 100, 500]),
        (10, [990, 990, 100], [100]),
        (2040, [10], []),
    ],
)
def test_cmmlu_drops_the_longest_shots_first_and_keeps_their_order(question, shots, kept):
    def item(text):
        return {"id": "", "question": text, "options": tuple("甲乙丙丁"), "gold": "A"}

    examples = tuple(Item(**item("例" * length)) for length in shots)
    asked = Item(**item("问" * question), groups={"subject": "arts"}, examples=examples)
    (benchmark,) = Cmmlu().resolve(Context())
    (turn,) = asyncio.run(benchmark.solve(asked, OneTokenACharacter()))
    blocks = turn.request.prompt.split("题目：")
    assert [block.count("例") for block in blocks[1:-1]] == kept
    assert turn.dropped_shots == len(shots) - len(kept)
    assert blocks[-1].count("问") == question
    assert bool(blocks[0]) == (question < 2000), "the heading goes only if the item needs its room"
