"""What needs a model's own probabilities, on a tiny real one."""

import math

import pytest
from tiny_models import build_model

pytest.importorskip("torch")

CHOICES = [{"text": f"第{n}句", "choices": ["不实", "属实"], "label": [n % 2]} for n in range(6)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return f"hf:{build_model(tmp_path_factory.mktemp('tiny'))},device=cpu"


def test_a_separate_template_has_calibration_and_f1(cli, data, model):
    data("fact_checking", CHOICES, [{"input": "{text}", "meta": {"mul_as_gen": False}}], CHOICES)
    found = cli("run", "cleva", "--model", model, "--json").run["metrics"]
    assert found["classification_micro_f1"]["value"] == found["exact_match"]["value"]
    gap = abs(found["max_prob"]["value"] - found["exact_match"]["value"])
    assert found["ece_1_bin"]["value"] == pytest.approx(gap)


def test_a_generated_answer_has_a_confidence_on_request(cli, data, model):
    data("fact_checking", CHOICES, [{"input": "{text}", "meta": {"mul_as_gen": True}}])
    plain, weighed = (
        cli("run", entry, "--model", model, "--json").run["metrics"]
        for entry in ("cleva", "cleva:confidence=true")
    )
    assert "ece_10_bin" not in plain
    assert weighed["exact_match"] == plain["exact_match"]
    assert weighed["ece_10_bin"]["n"] == 6
    assert 0 < weighed["max_prob"]["value"] < 1


def test_a_text_longer_than_the_context_is_scored_whole(cli, data, model):
    text = "梯田是沿山坡修筑的农田。" * 20
    data("language_modeling/wiki", [{"choices": [text], "label": [0]}], [{}])
    short, long = (
        cli("run", "cleva", "--model", f"{model},max_length={length}", "--json").run["metrics"]
        for length in (32, 4096)
    )

    def tokens_per_byte(found):
        return -found["logprob_per_byte"]["value"] / math.log(found["perplexity"]["value"])

    assert short["bits_per_byte"] != long["bits_per_byte"]
    assert tokens_per_byte(short) == pytest.approx(tokens_per_byte(long))
