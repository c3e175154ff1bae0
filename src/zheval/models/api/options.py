"""The `key=value` options of an HTTP model."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Meta

from zheval.core.specs import Count, Natural

Positive = Annotated[float, Meta(gt=0, le=1e12)]


@dataclass(frozen=True, kw_only=True)
class ApiOptions:
    """None stands for the preset's choice."""

    base_url: str | None = None
    key_env: str | None = None
    """The environment variable that holds the key."""
    proxy: str | None = None
    """An HTTP proxy's address, or `none`. By default, the usual environment variables decide."""
    concurrency: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    """The most requests at once. Fewer are sent while the server is throttling."""
    timeout: Positive = 600
    """Seconds for one attempt, from connecting to the reply's last byte."""
    retries: Natural = 10
    """How often a request is sent again after a passing fault. Throttling does not count."""
    patience: Positive = 90
    """Seconds for which an endpoint that had been working, or is throttling, may answer nothing."""
    rpm: Positive | None = None
    """Requests a minute."""
    tpm: Positive | None = None
    """Tokens a minute, input and output together."""
    stream: bool | None = None
    thinking: bool | None = None
    """None leaves the model's own default."""
    extra: dict[str, Any] = field(default_factory=dict)
    """More fields for the request's body. A null removes one that zheval would send."""
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    logprobs: bool = False
    """The server gives log-probabilities, so it can run log-likelihood protocols."""
    top_logprobs: Count | None = None
    """How many likely tokens to ask for."""
    completions: bool | None = None
    """With `logprobs`: plain prompts go to `/completions`, and not into a user message."""
