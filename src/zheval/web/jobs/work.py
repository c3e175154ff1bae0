"""An order once its names are resolved: what `zheval run` would be given."""

from msgspec import Struct, structs

from zheval.models.spending import ASSUMED_REPLY_TOKENS, Budget, Estimate
from zheval.runner.evaluation import Evaluation
from zheval.runner.job import Job, Observer
from zheval.store import Store


class Quoted(Estimate, kw_only=True):
    label: str
    items: int


class Quote(Struct, frozen=True):
    """What an order would send. Tokens and cost are rough."""

    estimates: list[Quoted]
    warnings: list[str]
    assumed_reply_tokens: int


class Work(Struct, frozen=True, kw_only=True):
    store: str
    benchmark: str
    model: str
    judge: str | None
    sample: int | None
    data: str | None
    budget: float | None
    budget_tokens: int | None

    def evaluation(self, store: Store, observer: Observer | None = None) -> Evaluation:
        return Evaluation(
            Job(store, Budget(self.budget_tokens, self.budget), observer),
            [self.benchmark],
            [self.model],
            judge=self.judge,
            data=self.data,
            defaults={"sample": self.sample},
        )

    def quote(self, store: Store) -> Quote:
        """Nothing is sent to a model."""
        found = self.evaluation(store).estimate()
        return Quote(
            [
                Quoted(label=plan.setup.label, items=plan.setup.items, **structs.asdict(estimate))
                for plan, estimate in found
            ],
            list(dict.fromkeys(notice for plan, _ in found for notice in plan.setup.notices)),
            ASSUMED_REPLY_TOKENS,
        )
