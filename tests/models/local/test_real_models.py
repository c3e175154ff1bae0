"""Published models, against lm-eval's recorded values and against transformers."""

import csv
import json

import pytest

from zheval.core.requests import Generation, Likelihood, user

SUBJECTS = {"agronomy": "农学", "anatomy": "解剖学"}


def lm_eval_prompt(shared, item, shots):
    subject, number = item.split("/")

    def rows(split):
        file = shared / "data" / "cmmlu" / "data" / split / f"{subject}.csv"
        with file.open(encoding="utf-8", newline="") as stream:
            return list(csv.DictReader(stream))

    def body(row):
        options = "".join(f"\n{letter}. {row[letter]}" for letter in "ABCD")
        return f"{row['Question'].strip()}{options}\n答案："

    heading = f"以下是关于{SUBJECTS[subject]}的单项选择题，请直接给出正确答案的选项。\n\n"
    examples = "".join(f"{body(row)} {row['Answer']}\n\n" for row in rows("dev")[:shots])
    return heading + examples + body(rows("test")[int(number)])


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ({}, slice(0, None, 4)),
        ({"batch_size": 1}, slice(1, None, 13)),
        ({"batch_size": 3}, slice(2, None, 9)),
        ({"batch_size": 2, "plain": True}, slice(23, None, 20)),
    ],
    ids=["default", "batch-1", "batch-3", "plain"],
)
def test_loglikelihoods_match_lm_eval_at_any_batch_size(options, chosen, shared, small_model, ask):
    file = shared / "protocols" / "vectors" / "cmmlu-loglikelihood.jsonl"
    vectors = [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()][chosen]
    assert {vector["shots"] for vector in vectors} == {0, 5}
    requests = [
        Likelihood(lm_eval_prompt(shared, v["item"], v["shots"]), tuple(v["continuations"]))
        for v in vectors
    ]
    replies, notices = ask(small_model, requests, **options)
    assert notices == []
    for vector, reply in zip(vectors, replies, strict=True):
        assert reply.loglikelihoods == pytest.approx(vector["loglikelihoods"], abs=1e-3)
        assert reply.lengths == (1, 1, 1, 1)


def test_a_chat_model_ends_its_reply_alike_on_both_paths(small_model, ask):
    requests = [
        Generation(user("What is the capital of France?"), max_tokens=20),
        Generation(user("What is the capital of Japan?"), max_tokens=20),
    ]
    (paris, tokyo), _ = ask(small_model, requests)
    assert "Paris" in paris.text
    assert "Tokyo" in tokyo.text
    assert (paris.status, "<|im_end|>" in paris.text) == ("complete", False)
    assert [r.text for r in ask(small_model, requests, plain=True)[0]] == [paris.text, tokyo.text]


def test_learned_positions_work_on_both_paths(ask, reference):
    name = "distilbert/distilgpt2"
    prompts = [
        f"Q: Where is Rome?\nA: Italy\n\nQ: Where is {city}?\nA:" for city in ("Paris", "西安")
    ]
    scored = [Likelihood(prompt, (" France", " China", " 陕西")) for prompt in prompts]
    written = [Generation(prompt, max_tokens=4) for prompt in prompts]
    expected = reference(name)
    for plain in (False, True):
        replies, notices = ask(name, scored + written, plain=plain)
        assert notices == []
        for request, reply in zip(scored, replies[:2], strict=True):
            assert reply.loglikelihoods == pytest.approx(expected.loglikelihoods(request), abs=1e-3)
        for request, reply in zip(written, replies[2:], strict=True):
            assert reply.text == expected.tokenizer.decode(expected.greedy(request.prompt, 4))
