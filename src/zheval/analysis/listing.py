"""A run in brief, for lists of runs."""

from msgspec import Struct

from zheval.core.results import Metric
from zheval.store import Run


class Listed(Struct, frozen=True, kw_only=True):
    id: str
    name: str | None
    created: float
    """In seconds since the epoch."""
    benchmark: str
    label: str
    model: str
    signature: str
    complete: bool
    items: int
    done: int
    """Items that have their replies."""
    headline: str | None
    metrics: dict[str, Metric]
    rates: list[str]


def listed(run: Run) -> Listed:
    setup, result = run.setup, run.result
    complete = bool(result and result.complete)
    counts = {} if complete else run.records.outcomes()
    return Listed(
        id=run.id,
        name=run.name,
        created=run.created,
        benchmark=setup.benchmark,
        label=setup.label,
        model=setup.model.spec,
        signature=setup.signature_text,
        complete=complete,
        items=setup.items,
        done=setup.items if complete else sum(counts.values()) - counts.get("failed", 0),
        headline=result.headline if result else None,
        metrics=result.metrics if result else {},
        rates=result.rates if result else [],
    )
