"""What happened in a run, apart from its scores: outcomes, usage, and their warnings."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from zheval.core.items import OUTCOMES, Record
from zheval.core.requests import Turn
from zheval.core.results import Usage
from zheval.core.setups import ModelSetup
from zheval.store import Run

_MOST_DISTINCT = 32


def turns_of(record: Record, run: Run) -> Iterator[tuple[Turn, ModelSetup]]:
    """A record's turns and its judge's, each with the model that replied."""
    yield from ((turn, run.setup.model) for turn in record.turns)
    if record.score and run.setup.judge:
        yield from ((turn, run.setup.judge) for turn in record.score.verdicts)


class Ledger:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.items = run.setup.items
        priced = any(model and model.prices for model in (run.setup.model, run.setup.judge))
        self.usage = Usage(cost=0.0 if priced else None)
        self.outcomes: dict[str, int] = dict.fromkeys(OUTCOMES, 0)
        self.answers: Counter[str] = Counter()
        self.sent: dict[str, list[Any]] = {}
        """The values that each generation setting really had."""
        self._earlier = 0
        self._oldest = run.started
        self._shortened = 0
        self._unscored = 0
        self._errors: dict[str, str] = {}

    def add(self, record: Record) -> None:
        if score := record.score:
            self.outcomes[score.outcome] += 1
            if score.answer and (
                score.answer in self.answers or len(self.answers) < _MOST_DISTINCT
            ):
                self.answers[score.answer] += 1
        self._unscored += record.score is None
        self._shortened += any(turn.dropped_shots for turn in record.turns)
        usage = self.usage
        for turn, model in turns_of(record, self._run):
            reply = turn.reply
            earlier = 0 < reply.time < self._run.started
            usage.requests += 1
            usage.cached += earlier or turn.reused
            usage.input_tokens += reply.input_tokens
            usage.output_tokens += reply.output_tokens
            if usage.cost is not None:
                usage.cost += model.cost(reply.input_tokens, reply.output_tokens)
            if earlier:
                self._earlier += 1
                self._oldest = min(self._oldest, reply.time)
            if reply.error:
                self._errors.setdefault(reply.status, reply.error)
        for key, value in record.turns[0].reply.sent.items() if record.turns else ():
            if key != "seed":  # Each request has its own, which follows from the signature's.
                values = self.sent.setdefault(key, [])
                if value not in values and len(values) < _MOST_DISTINCT:
                    values.append(value)

    @property
    def left(self) -> int:
        """Items that have no final outcome."""
        return self.items - sum(self.outcomes.values()) + self.outcomes["failed"]

    def warnings(self) -> Iterator[str]:
        total, counts = self.items, self.outcomes

        def some(count: int) -> str:
            return f"{count:,} of {total:,} items"

        def words(status: str) -> str:
            return f" For example: {self._errors[status][:300]}" if status in self._errors else ""

        if self.left:
            yield (
                f"The run is not complete: {some(self.left)} are left, and the figures are without "
                "them. The same command goes on from here."
            )
        if self._unscored:
            yield f"{some(self._unscored)} have their replies stored, and wait to be scored."
        if counts["failed"]:
            yield f"{some(counts['failed'])} failed, with no reply after retries.{words('failed')}"
        if counts["truncated"]:
            yield (
                f"{some(counts['truncated'])} were truncated by the token limit. "
                "Raise it with max_tokens, as in MODEL,max_tokens=8192."
            )
        if counts["blocked"]:
            yield (
                f"{some(counts['blocked'])} were blocked by the provider's content filter, "
                f"which is not the model's own refusal.{words('blocked')}"
            )
        if counts["too_long"]:
            yield f"{some(counts['too_long'])} are too long for the model.{words('too_long')}"
        if counts["unparsed"] + counts["refused"] > 0.05 * total:
            yield (
                f"{some(counts['unparsed'] + counts['refused'])} were refused or unparsed, and "
                f"earn nothing. `zheval show {self._run.id} --items` lists the replies."
            )
        if self._shortened:
            yield f"Examples were dropped from the prompts of {some(self._shortened)} to fit them."
        if self._earlier:
            yield (
                f"Reused {self._earlier:,} of {self.usage.requests:,} replies from the cache, the "
                f"oldest made {_age(time.time() - self._oldest)} ago. --fresh asks again."
            )


def _age(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"
