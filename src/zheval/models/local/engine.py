"""A loaded model that answers requests, synchronously and one forward pass at a time."""

import gc
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
import torch

from zheval.core.errors import StopError
from zheval.core.requests import Generation, Likelihood, Reply, Request, prompt_text
from zheval.models.local import plain, probes, shared
from zheval.models.local.attention import CannotShareError
from zheval.models.local.budget import is_out_of_memory, plan_budget
from zheval.models.local.checkpoint import Checkpoint
from zheval.models.local.context import context_length
from zheval.models.local.drafts import Draft
from zheval.models.local.loading import LESS_MEMORY, load_model, quiet, take_end_tokens
from zheval.models.local.options import LocalOptions
from zheval.models.local.spans import Scoring, Span, plan_scoring
from zheval.models.local.tokenizer import Tokenizer

T = TypeVar("T")
Replies = dict[int, Reply]

# Few enough that replies soon begin, and enough that a prefix is seldom computed twice.
_SCORED_TOGETHER = 512


class Engine:
    def __init__(
        self,
        checkpoint: Checkpoint,
        options: LocalOptions,
        tokenizer: Tokenizer,
        notice: Callable[[str], None],
    ) -> None:
        """Load the model. `options` must have been through `devices.settle`."""
        if options.threads:
            torch.set_num_threads(options.threads)
        self._tokenizer = tokenizer
        self._notice = notice
        self._clock = _Clock()
        self._model = model = load_model(checkpoint, options)
        self._context = context_length(model.config.get_text_config(), options.max_length, notice)
        self._end_tokens = take_end_tokens(model)
        if tokenizer.end_token is not None:
            self._end_tokens.add(tokenizer.end_token)
        self._budget = plan_budget(model, options.batch_size)
        self._sample = np.resize(tokenizer.encode([probes.SAMPLE], ())[0], 12)
        self._sharing = None if options.plain else self._try_sharing()

    def answer(
        self, requests: Sequence[Request], interrupted: Callable[[], bool] = lambda: False
    ) -> Generator[Replies, None, None]:
        """After each pass, yield the replies that it finished, by position: often there are none.

        The plain path writes a whole batch of replies in one step, and ends early if `interrupted`.
        """
        steps = self._steps(requests, interrupted)
        while True:
            self._clock.resume()
            with quiet():
                replies = next(steps, None)
            self._clock.pause()
            if replies is None:
                return
            yield replies

    def close(self) -> None:
        """Give the weights' memory back. The engine cannot be used after this."""
        kind = self._model.device.type
        del self._model, self._sharing
        _release_memory(kind)

    def _steps(
        self, requests: Sequence[Request], interrupted: Callable[[], bool]
    ) -> Iterator[Replies]:
        likelihoods = [(at, r) for at, r in enumerate(requests) if isinstance(r, Likelihood)]
        likelihoods.sort(key=lambda pair: prompt_text(pair[1].prompt))
        for start in range(0, len(likelihoods), _SCORED_TOGETHER):
            yield from self._score(dict(likelihoods[start : start + _SCORED_TOGETHER]))
        generations = {at: r for at, r in enumerate(requests) if isinstance(r, Generation)}
        yield from self._generate(generations, interrupted)

    def _score(self, requests: dict[int, Likelihood]) -> Iterator[Replies]:
        if self._tokenizer.chat.thinks:
            self._notice(
                "This model thinks before it answers, but log-likelihoods are read with no "
                "thinking, so they may understate it. Use a protocol that generates replies."
            )
        scorings: dict[int, Scoring] = {}
        settled: Replies = {}
        for at, request in requests.items():
            plan = plan_scoring(request, self._tokenizer, self._context)
            if isinstance(plan, Scoring) and not plan.finished:
                scorings[at] = plan
            else:
                settled[at] = plan.reply(0.0) if isinstance(plan, Scoring) else plan
        yield settled

        owners = {span: at for at, scoring in scorings.items() for span in scoring.spans}

        def passes() -> Iterator[list[Span]]:
            left = [span for span in owners if span.loglikelihood is None]
            if self._sharing and (near := [s for s in left if self._reaches(len(s.inputs))]):
                yield from shared.score(self._sharing.tree, self._budget, near)
            if far := [span for span in left if span.loglikelihood is None]:
                yield from plain.score(self._model, self._budget, far)

        for spans in self._within_memory(passes):
            finished = [at for at in {owners[span] for span in spans} if scorings[at].finished]
            share = self._clock.take() / len(finished) if finished else 0.0
            yield {at: scorings[at].reply(share) for at in finished}

    def _generate(
        self, requests: dict[int, Generation], interrupted: Callable[[], bool]
    ) -> Iterator[Replies]:
        owners = {
            Draft(request, self._tokenizer, self._end_tokens, self._context): at
            for at, request in requests.items()
        }

        def collect(drafts: Sequence[Draft]) -> Replies:
            return {owners.pop(draft): draft.reply() for draft in drafts if draft.finished}

        def passes() -> Iterator[list[Draft]]:
            if self._sharing and (
                near := [d for d in self._open(owners) if self._reaches(d.longest)]
            ):
                yield from shared.generate(self._sharing.tree, self._budget, near)
            if far := self._open(owners):
                padding = len(far) > 1 and self._takes_padding
                yield from plain.generate(
                    self._model, self._budget, far, padding=padding, interrupted=interrupted
                )

        yield collect(list(owners))
        for drafts in self._within_memory(passes):
            share = self._clock.take() / len(drafts)
            for draft in drafts:
                draft.seconds += share
            yield collect(drafts)
        yield collect(list(owners))  # Those that a batch finished before it ran out of memory.

    @staticmethod
    def _open(drafts: Iterable[Draft]) -> list[Draft]:
        return [draft for draft in drafts if not draft.finished]

    def _within_memory(self, passes: Callable[[], Iterator[T]]) -> Iterator[T]:
        """Go through `passes()`, and take up what is left with half the budget if memory ends."""
        while True:
            try:
                yield from passes()
                return
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if not self._budget.halve():
                    raise StopError("one request alone runs out of memory", LESS_MEMORY) from error
            self._notice("Memory ran out, so the batches were made smaller.")
            _release_memory(self._model.device.type)  # The traceback held tensors until here.

    def _try_sharing(self) -> probes.Sharing | None:
        try:
            with quiet():
                return probes.try_sharing(self._model, self._sample, self._budget.tokens)
        except CannotShareError as reason:
            self._notice(
                f"This model cannot share prefixes, since {reason}. "
                "It ran on the plain path, which is slower and gives the same results."
            )
            return None

    def _reaches(self, length: int) -> bool:
        assert self._sharing is not None
        if length > self._sharing.reach:
            self._notice(
                f"This model cannot share prefixes beyond {self._sharing.reach} tokens, "
                "so longer requests ran on the plain path."
            )
        return length <= self._sharing.reach

    @cached_property
    def _takes_padding(self) -> bool:
        return probes.takes_padding(self._model, self._sample)


class _Clock:
    """Working time that no reply has been charged with yet."""

    def __init__(self) -> None:
        self._owed = self._since = 0.0

    def resume(self) -> None:
        self._since = time.perf_counter()

    def pause(self) -> None:
        self._owed += time.perf_counter() - self._since

    def take(self) -> float:
        self.pause()
        self.resume()
        owed, self._owed = self._owed, 0.0
        return owed


def _release_memory(kind: str) -> None:
    gc.collect()
    if kind != "cpu":
        getattr(torch, kind).empty_cache()
