import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zheval.core.requests import Likelihood, user
from zheval.models.local.checkpoint import find_checkpoint
from zheval.models.local.options import LocalOptions

BOTH_PATHS = pytest.mark.parametrize("plain", [False, True], ids=["shared", "plain"])


@pytest.fixture(scope="module")
def engine(tiny):
    from zheval.models.local.engine import Engine
    from zheval.models.local.loading import load_tokenizer

    options = LocalOptions(device="cpu", dtype="float32", batch_size=3)
    checkpoint = find_checkpoint(str(tiny("mistral", sliding_window=24)), options)
    return Engine(checkpoint, options, load_tokenizer(checkpoint, options, print), print)


# Few pieces, so that texts often share prefixes, repeat, or contain one another.
texts = st.lists(st.sampled_from(["x", "y", "山", "水" * 60]), min_size=1, max_size=5).map("".join)


@settings(max_examples=25)
@given(st.lists(st.builds(Likelihood, texts, st.tuples(texts, texts)), min_size=1, max_size=6))
def test_any_prefix_tree_scores_as_its_sequences_do_alone(engine, tiny, reference, requests):
    replies = {at: reply for step in engine.answer(requests) for at, reply in step.items()}
    for at, request in enumerate(requests):
        expected = reference(tiny("mistral", sliding_window=24)).loglikelihoods(request)
        assert replies[at].loglikelihoods == pytest.approx(expected, abs=2e-3)


def test_each_token_of_the_prefix_tree_is_computed_once(engine, passes):
    shots = "例" * 400
    requests = [Likelihood(shots + tail, (" A", " B", "xy")) for tail in ("ab", "ac", "d")]
    assert sum(map(len, engine.answer(requests))) == 3
    # The shots' bytes, then a, b, c and d, then each request's x.
    assert sum(rows * tokens for rows, tokens in passes) == 1200 + 4 + 3


@BOTH_PATHS
def test_options_are_scored_from_where_any_merges_with_the_prompt(plain, tiny, ask, reference):
    expected = reference(tiny())
    [reply], _ = ask(tiny(), [Likelihood("答： ", ("A", "D"))], plain=plain)
    start = len(expected.encode("答："))
    wholes = [expected.encode(text) for text in ("答： A", "答： D")]
    assert reply.lengths == (1, 2)  # " A" is one token, and " D" is two.
    assert reply.loglikelihoods == pytest.approx(
        [expected.score(w, start) for w in wholes], abs=1e-4
    )


def test_a_prompt_that_merges_away_is_scored_after_the_start_token(tiny, ask, reference):
    expected = reference(tiny())
    [reply], _ = ask(tiny(), [Likelihood("t", ("he",))])
    tokens = [expected.tokenizer.eos_token_id, *expected.encode("the")]
    assert reply.loglikelihoods == pytest.approx([expected.score(tokens, 1)], abs=1e-4)


@BOTH_PATHS
def test_a_long_text_is_scored_in_windows_with_each_token_once(plain, tiny, ask, reference):
    expected = reference(tiny())
    text = "白日依山尽，黄河入海流"
    tokens = [expected.tokenizer.eos_token_id, *expected.encode(text)]
    [reply], _ = ask(tiny(), [Likelihood("", (text, ""))], max_length=14, plain=plain)
    windows = [(tokens[:15], 1), (tokens[14:29], 1), (tokens[19:], 10)]
    assert reply.lengths == (33, 0)
    total = sum(expected.score(*window) for window in windows)
    assert reply.loglikelihoods == pytest.approx([total, 0.0], abs=1e-3)


def test_a_prompt_that_does_not_fit_is_never_cut(tiny, ask):
    requests = [Likelihood("x" * 20, ("y",)), Likelihood("x" * 20, ("y", "yy"))]
    (fits, too_long), _ = ask(tiny(), requests, max_length=20)
    assert (fits.status, fits.input_tokens, fits.lengths) == ("complete", 21, (1,))
    assert fits.seconds > 0
    assert (too_long.status, too_long.loglikelihoods) == ("too_long", None)
    assert too_long.error == "the prompt needs 21 tokens, and the model's context is 20"


def test_a_conversation_is_continued_by_the_assistant(tiny, ask):
    text = "<|im_start|>user\n你好<|im_end|>\n<|im_start|>assistant\n"
    (chat, plain), _ = ask(tiny(), [Likelihood(user("你好"), ("好",)), Likelihood(text, ("好",))])
    assert chat.loglikelihoods == plain.loglikelihoods


def test_a_start_token_leads_plain_text_and_an_end_token_never_follows_it(
    tmp_path, ask, reference, tiny
):
    from tiny_models import build_model, build_tokenizer
    from tokenizers.processors import TemplateProcessing

    folder, tokenizer = build_model(tmp_path / "model"), build_tokenizer()
    marks = [(m, tokenizer.convert_tokens_to_ids(m)) for m in ("<|endoftext|>", "<|im_end|>")]
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
        single="<|endoftext|> $A <|im_end|>", special_tokens=marks
    )
    tokenizer.save_pretrained(folder)
    replies, _ = ask(folder, [Likelihood("问", ("答",)), Likelihood(user("问"), ("答",))])
    same = [Likelihood("<|endoftext|>问", ("答",)), Likelihood(user("问"), ("答",))]
    for reply, expected in zip(replies, ask(tiny(), same)[0], strict=True):
        assert reply.loglikelihoods == pytest.approx(expected.loglikelihoods, abs=1e-4)
