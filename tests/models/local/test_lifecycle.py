"""Opening, stopping, closing, and running out of memory."""

import asyncio
import gc
from contextlib import aclosing

import pytest
from tiny_models import build_model

from zheval.core.errors import StopError
from zheval.core.requests import Generation, Likelihood
from zheval.models.backend import Call

BOTH_PATHS = pytest.mark.parametrize("plain", [False, True], ids=["shared", "plain"])
SCORED = [Likelihood(f"{n}：" + "题" * 9, ("A", "对")) for n in range(12)]
WRITTEN = [Generation(f"{n}：" + "题" * 9, max_tokens=5, temperature=1.0) for n in range(12)]


@pytest.fixture
def scarce(monkeypatch):
    """`scarce(n)` makes a model's layers fail to allocate for more than n tokens at once."""
    import torch
    from transformers.models.qwen3.modeling_qwen3 import Qwen3MLP

    forward = Qwen3MLP.forward

    def limit(most):
        def fail(self, states):
            if states.shape[:-1].numel() > most:
                torch.empty(1 << 60, dtype=torch.uint8)
            return forward(self, states)

        monkeypatch.setattr(Qwen3MLP, "forward", fail)

    return limit


@BOTH_PATHS
@pytest.mark.parametrize("requests", [SCORED, WRITTEN], ids=["scoring", "generation"])
def test_running_out_of_memory_halves_the_batch_and_goes_on(requests, plain, tiny, ask, scarce):
    expected, _ = ask(tiny(), requests)
    scarce(70)
    replies, notices = ask(tiny(), requests, plain=plain)
    assert notices == ["Memory ran out, so the batches were made smaller."]
    for reply, wanted in zip(replies, expected, strict=True):
        assert reply.text == wanted.text
        assert reply.loglikelihoods == pytest.approx(wanted.loglikelihoods, abs=1e-4)


def test_a_request_that_never_fits_in_memory_stops_the_run(tiny, ask, scarce):
    scarce(13)
    with pytest.raises(StopError, match="one request alone runs out of memory"):
        ask(tiny(), SCORED)


@pytest.mark.parametrize("request_", [SCORED[0], WRITTEN[0]], ids=["scoring", "generation"])
def test_output_that_is_not_a_number_is_never_scored(request_, tmp_path, ask):
    from safetensors.torch import load_file, save_file

    file = build_model(tmp_path / "model") / "model.safetensors"
    weights = {name: weight.clone() for name, weight in load_file(file).items()}
    weights["model.norm.weight"][0] = float("nan")
    save_file(weights, file)
    with pytest.raises(StopError, match="not a finite number"):
        ask(file.parent, [request_])


def test_stopping_ends_the_work_after_the_pass_under_way(tiny, backend, passes):
    async def run():
        model = backend(tiny(), batch_size=1)
        await model.open()
        passes.clear()
        steps = []
        async for replies in model.answer([Call(request) for request in SCORED]):
            steps.append(replies)
            model.stopping.set()
        return steps

    assert [len(replies) for replies in asyncio.run(run())] == [1]
    assert len(passes) == 2  # The prompt with the first option, and the rest of the second.


@BOTH_PATHS
def test_a_long_reply_can_be_cancelled(plain, reference, tiny, backend, passes):
    request = Generation("从前", max_tokens=2000)

    async def run():
        model = backend(tiny(), plain=plain)
        await model.open()
        passes.clear()
        async with aclosing(model.answer([Call(request)])) as answers:
            waiting = asyncio.ensure_future(anext(answers))
            while len(passes) < 3:  # noqa: ASYNC110
                await asyncio.sleep(0.001)
            waiting.cancel()
            with pytest.raises(asyncio.CancelledError):
                await waiting
        await model.close()

    asyncio.run(run())
    assert len(passes) < 1000


def test_tokens_are_counted_without_the_weights(tmp_path, backend):
    folder = build_model(tmp_path / "model")
    (folder / "model.safetensors").write_bytes(b"")

    async def count():
        model = backend(folder)
        return await asyncio.gather(*(model.count_tokens("字" * (n % 7)) for n in range(3000)))

    assert asyncio.run(count()) == [3 * (n % 7) for n in range(3000)]


def test_closing_frees_the_model_and_it_opens_again_quietly(tiny, backend, capfd):
    from transformers import Qwen2ForCausalLM

    model = backend(tiny("qwen2", vocab_size=300))
    capfd.readouterr()

    def loaded():
        models = (found for found in gc.get_objects() if type(found) is Qwen2ForCausalLM)
        return sum(found.config.name_or_path == model.name for found in models)

    async def once():
        await model.open()
        steps = [step async for step in model.answer([Call(SCORED[0])])]
        assert loaded() == 1
        await model.close()
        assert loaded() == 0
        return steps[0][0].loglikelihoods

    assert asyncio.run(once()) == asyncio.run(once())
    assert capfd.readouterr() == ("", "")


@BOTH_PATHS
def test_no_pass_may_use_cudnns_attention(plain, tiny, ask, monkeypatch):
    import torch

    allowed = set()
    forward = torch.nn.Embedding.forward

    def record(self, tokens):
        allowed.add(torch.backends.cuda.cudnn_sdp_enabled())
        return forward(self, tokens)

    monkeypatch.setattr(torch.nn.Embedding, "forward", record)
    ask(tiny(), [SCORED[0], WRITTEN[0]], plain=plain)
    assert allowed == {False}
    assert torch.backends.cuda.cudnn_sdp_enabled()
