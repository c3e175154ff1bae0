"""Putting an item to a model."""

import asyncio
import math
from collections.abc import Sequence

from msgspec import structs

from zheval.benchmarks.cleva.adaptation import Adaptation
from zheval.benchmarks.cleva.options import Options
from zheval.core.items import Item
from zheval.core.requests import Likelihood, Turn, user
from zheval.models.model import Model

_CHAT_PREFACE = "请接着写下面的文字：只回答最后一题，不要重复题目。如有示例，照示例的格式作答。"
_CHAT_PREFACES = {
    "copyright": "请接着写下面的文字，只写后续的内容。",
    "code_synthesis": "请补全下面的函数，把完整的函数写在一个代码块里。",
}


async def ask(options: Options, item: Item, model: Model) -> list[Turn]:
    """An item's turns. The last shot is dropped for as long as the prompt is too long."""
    adaptation = Adaptation.of(item)
    if adaptation.method == "language":
        return [await model.loglikelihood("", [item.question])]
    # Greedy replies are all one, so they are asked for as one draw.
    given = model.settings.temperature
    sampled = bool(adaptation.temperature if given is None else given)

    async def request(prompt: str, number: int = 0) -> Turn:
        if not adaptation.generates:
            return await model.loglikelihood(prompt, item.options)
        chat = options.protocol == "chat"
        preface = _CHAT_PREFACES.get(options.task or "", _CHAT_PREFACE)
        return await model.generate(
            user(f"{preface}\n\n{prompt}") if chat else prompt,
            max_tokens=None if chat else adaptation.max_tokens,
            stop=() if chat else adaptation.stop,
            temperature=adaptation.temperature,
            turn=number,
            draw=item.draw * adaptation.outputs + number * sampled,
        )

    for kept in range(len(item.examples), -1, -1):
        prompt = adaptation.prompt(item, item.examples[:kept])
        first = await request(prompt)
        if first.reply.status != "too_long":
            break
    first = structs.replace(first, dropped_shots=len(item.examples) - kept)
    if first.reply.status not in ("complete", "truncated"):
        return [first]
    more = await asyncio.gather(*(request(prompt, n) for n in range(1, adaptation.outputs)))
    if not model.backend.cacheable:  # A file of replies has as many as it has.
        more = [turn for turn in more if turn.reply.status != "failed"]
    if options.confidence and adaptation.generates and first.reply.text:
        return [await model.loglikelihood(prompt, [first.reply.text]), first, *more]
    return [first, *more]


def generated(turns: Sequence[Turn]) -> Sequence[Turn]:
    """The turns that hold the replies, without the one that weighs the first of them."""
    return turns[1:] if _is_weighed(turns) else turns


def reply_confidence(turns: Sequence[Turn]) -> float | None:
    """The probability of the first reply, where `confidence` asked for it."""
    found = turns[0].reply.loglikelihoods if _is_weighed(turns) else None
    return math.exp(min(0, found[0])) if found and found[0] is not None else None


def texts(turns: Sequence[Turn]) -> list[str]:
    """The replies. What a provider's filter stopped counts as empty."""
    return ["" if t.reply.status == "blocked" else t.reply.text for t in generated(turns)]


def _is_weighed(turns: Sequence[Turn]) -> bool:
    return len(turns) > 1 and isinstance(turns[0].request, Likelihood)
