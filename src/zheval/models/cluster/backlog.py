"""The requests that no worker has yet, and how much of them an idle worker takes."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import NamedTuple

from zheval.core.requests import Likelihood, Request, prompt_text
from zheval.models.cluster.link import Ticket

LARGEST_SHARE = 1024
"""Enough to keep a GPU's batch full while replies of uneven length finish."""

_LIKELY_REPLY = 256


class Task(NamedTuple):
    ticket: Ticket
    request: Request
    shared: int
    """The characters that its prompt shares with the one before: the price of a cut between."""
    cost: int
    """The characters that it adds. They stand in for tokens, which only the workers know."""


class Backlog:
    def __init__(self) -> None:
        self._tasks: list[Task] = []
        self._unanswered_cost = 0
        """That of the tasks here, and of those that workers hold."""

    def __bool__(self) -> bool:
        return bool(self._tasks)

    def add(self, requests: Mapping[Ticket, Request]) -> None:
        """Queue a batch, in the order that puts prompts with a common prefix side by side."""
        texts = {ticket: prompt_text(request.prompt) for ticket, request in requests.items()}
        previous = ""
        for ticket in sorted(texts, key=texts.__getitem__):
            text, request = texts[ticket], requests[ticket]
            shared = common_length(previous, text)
            cost = len(text) - shared + _length_after_prompt(request)
            self._tasks.append(Task(ticket, request, shared, cost))
            self._unanswered_cost += cost
            previous = text

    def take(self, workers: int) -> list[Task]:
        """An even share of all that is unanswered, so that the workers finish together.

        Prompts with a common prefix are parted only if the balance gains more than computing
        that prefix twice costs.
        """
        tasks = self._tasks
        totals = [0, *accumulate(task.cost for task in tasks[:LARGEST_SHARE])]
        even = self._unanswered_cost / workers
        longest = len(totals) - 1

        def repeated(cut: int) -> int:
            return tasks[cut].shared if cut < len(tasks) else 0

        if len(tasks) > longest and totals[longest] < even:  # Later shares can even things out.
            cut = min(range(longest, longest // 2, -1), key=repeated)
        else:
            cut = min(range(longest, 0, -1), key=lambda at: repeated(at) + abs(totals[at] - even))
        share, self._tasks = tasks[:cut], tasks[cut:]
        return share

    def finish(self, tasks: Iterable[Task]) -> None:
        self._unanswered_cost -= sum(task.cost for task in tasks)

    def give_back(self, tasks: Iterable[Task]) -> None:
        """Put a lost worker's tasks first in line."""
        self._tasks[:0] = tasks


def common_length(first: str, second: str) -> int:
    """The length of the prefix that two texts share."""
    return bisect_left(range(len(first)), True, key=lambda at: first[: at + 1] != second[: at + 1])


def _length_after_prompt(request: Request) -> int:
    if isinstance(request, Likelihood):
        return sum(map(len, request.continuations))
    return min(request.max_tokens or _LIKELY_REPLY, _LIKELY_REPLY)
