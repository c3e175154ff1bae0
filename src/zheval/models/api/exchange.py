"""One HTTP request, ready to be sent."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from zheval.models.api.faults import Fault
from zheval.models.api.wire import Completion

CHAT = "chat/completions"
COMPLETIONS = "completions"

TRIVIAL_PROMPT = "1+1="


@dataclass(frozen=True, slots=True, eq=False)
class Exchange:
    route: str
    body: Mapping[str, Any]
    tokens: int
    """An estimate of its input and output, for the token rate."""

    def trivial(self) -> Self:
        """The same settings, with a prompt that no server can object to."""
        message = {"role": "user", "content": TRIVIAL_PROMPT}
        prompt = {"messages": [message]} if self.route == CHAT else {"prompt": TRIVIAL_PROMPT}
        return replace(self, body={**self.body, **prompt}, tokens=0)


Send = Callable[[Exchange], Awaitable[Completion | Fault]]
