"""Planning a run: every check, and the signature, before any model is loaded or paid."""

import dataclasses
import hashlib
import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from zheval.benchmarks import selection
from zheval.benchmarks.base import PEOPLE, Benchmark, Context
from zheval.core.digest import fingerprint
from zheval.core.errors import InputError, Place
from zheval.core.items import Item
from zheval.core.plugins import source_fingerprint
from zheval.core.setups import Setup
from zheval.core.version import __version__
from zheval.models.model import Model
from zheval.runner.lineup import Part, line_up
from zheval.runner.spool import Spool
from zheval.store import Store

_LEADING = ("protocol", "split", "shots", "data", "examples")
_encode = msgspec.json.Encoder(order="deterministic").encode


@dataclass(eq=False)
class Plan:
    """One benchmark on one model."""

    benchmark: Benchmark
    context: Context
    model: Model
    judge: Model | None
    part: Part
    setup: Setup = field(init=False)
    _published: Callable[[], Iterator[Item]] = field(init=False)
    _drawn: set[str] | None = None
    _only: set[str] | None = None

    def items(self) -> Iterator[Item]:
        """All that is asked, variants included."""
        for item in self._published():
            if self._drawn is None or item.origin_id in self._drawn:
                for variant in self.benchmark.expand(item, self.context):
                    if self._only is None or variant.id in self._only:
                        yield variant

    def prepare(self, spool: Spool) -> None:
        """Read all the data once, to refuse it now if it is bad, and to sign it."""
        benchmark, entry = self.benchmark, self.part.entry
        hashes = _Hashes()
        items = benchmark.items(self.context)
        if keys := self.part.keys:  # A round is signed alone, whatever else its data gains.
            items = (item for item in items if selection.question_key(benchmark, item) in keys)
        self._published = spool.keep(selection.narrow(benchmark, hashes.signing(items)))
        if size := benchmark.sample:
            rank = selection.shuffled(benchmark.seed)
            self._drawn = selection.draw(self._published(), size, benchmark.subject_group, rank)
        covered = self._replayed()
        count = 0
        for item in self.items():
            count += 1
            if item.variant:
                hashes.add("variants", structs.replace(item, examples=()))
        if not count:
            cause = "there are no items to run"
            raise InputError(cause, "Check the data and the options.", Place(benchmark.label))
        parts = benchmark.signature() | covered | hashes.parts()
        parts["round"] = self.part.round
        parts |= self.model.signature() | {"code": source_fingerprint(type(benchmark))}
        if parts.get("temperature"):
            parts.setdefault("seed", benchmark.seed)
        if self.judge:
            judge = self.judge
            known_by = fingerprint(judge.setup.identity, judge.signature())
            parts["judge"] = f"{Path(judge.backend.name).name}@{known_by}"
        elif benchmark.judged:
            parts["judge"] = PEOPLE
        ordered = {key: parts[key] for key in (*_LEADING, *parts) if parts.get(key) is not None}
        self.setup = Setup(
            benchmark=entry.written,
            label=benchmark.label,
            kind=entry.kind,
            settings=msgspec.to_builtins(dataclasses.asdict(benchmark)),
            signature={"benchmark": benchmark.name} | {k: brief(v) for k, v in ordered.items()},
            items=count,
            model=self.model.setup,
            judge=self.judge.setup if self.judge else None,
            notices=tuple(self.context.notices),
            version=__version__,
        )

    def _replayed(self) -> dict[str, Any]:
        """Narrow the run to the items that replay files have."""
        models = [m for m in (self.model, self.judge) if m and m.backend.only() is not None]
        if not models:
            return {}
        files = " and ".join(model.backend.name for model in models)
        only = set.intersection(*(set(model.backend.only() or ()) for model in models))
        asked = [item.id for item in self.items()]
        covered = [name for name in asked if name in only]
        if asked and not covered:
            raise InputError(
                f"it has no reply to any item of this {self.benchmark.label} run",
                f"Items are named like {asked[0]!r}. Check the names, the split and the subjects.",
                Place(files),
            )
        narrowed = self.benchmark.subjects or self.benchmark.limit or self._drawn or self.part.keys
        if not narrowed and (strays := sorted(only.difference(asked))):
            self.context.notice(
                f"{len(strays):,} replies in {files} are to items that this run does not have, "
                f"such as {strays[0]!r}, and are not scored."
            )
        if len(covered) == len(asked):
            return {}
        self._only = set(covered)
        self.context.notice(
            f"The run covers only the {len(covered):,} of {len(asked):,} items that are in {files}."
        )
        return {"items": fingerprint(covered)}


class _Hashes:
    """Fingerprints of content as parsed, so that one table saved in two ways signs the same."""

    def __init__(self) -> None:
        self._hashes: defaultdict[str, Any] = defaultdict(hashlib.sha256)

    def add(self, part: str, value: object) -> None:
        self._hashes[part].update(_encode(value))

    def signing(self, items: Iterable[Item]) -> Iterator[Item]:
        examples: tuple[Item, ...] = ()
        for item in items:
            self.add("data", structs.replace(item, examples=()))
            if item.examples is not examples and item.examples != examples:
                examples = item.examples
                self.add("examples", examples)
            yield item

    def parts(self) -> dict[str, str]:
        return {part: hashed.hexdigest()[:8] for part, hashed in self._hashes.items()}


def plan(
    specs: Sequence[str],
    model: Model,
    judge: Model | None = None,
    *,
    by_people: bool = False,
    data: Path | None = None,
    store: Store | None = None,
    defaults: Mapping[str, object],
) -> list[Plan]:
    """A plan for each benchmark that the specs name. `defaults` are the command's flags."""
    found = list(line_up(specs, data, store))
    defaults = {option: value for option, value in defaults.items() if value is not None}
    for option, value in defaults.items():
        if not any(part.entry.takes(option) for part in found) and (option, value) != ("shots", 0):
            replace(found[0].entry, options={option: value}).build(
                {}
            )  # Raises, naming its options.
    spool = Spool()
    plans: list[Plan] = []
    skipped: list[str] = []
    for part, unresolved in [(part, part.entry.build(defaults)) for part in found]:
        hosted = any(m.backend.hosted for m in (model, judge) if m)
        grader = judge.backend.name if judge else PEOPLE if by_people else None
        context = Context(part.data, model.backend.name, model.loglikelihoods, hosted, grader)
        if part.suite and unresolved.protocol is None and len(unresolved.protocols) > 1:
            context.notice(
                f"The suite {part.suite} pins no protocol for {part.entry.written}, so local and "
                "API models may get different ones, and different leaderboard columns."
            )
        resolved = unresolved.resolve(context)
        skipped += [] if resolved else context.notices
        for benchmark in resolved:
            _check_abilities(benchmark, context)
            own = replace(context, notices=list(context.notices))
            its_judge = judge if benchmark.judged else None
            by_likelihood = getattr(benchmark, "grading", None) == "likelihood"
            if its_judge and by_likelihood and not its_judge.loglikelihoods:
                cause = "grading=likelihood needs log-likelihoods, and this judge gives none"
                raise InputError(
                    cause, "Leave it out, or use a local judge.", Place(benchmark.label)
                )
            if its_judge and _is_same(model, its_judge):
                own.notice("The model is judging itself, and models favour their own replies.")
            planned = Plan(benchmark, own, replace(model, seed=benchmark.seed), its_judge, part)
            with _logged_to(own):
                planned.prepare(spool)
            if all(planned.setup.signature != earlier.setup.signature for earlier in plans):
                plans.append(planned)
    if not plans:
        raise InputError("there is nothing to run", " ".join(skipped))
    plans[0].setup = structs.replace(plans[0].setup, notices=(*skipped, *plans[0].setup.notices))
    return plans


@contextmanager
def _logged_to(context: Context) -> Iterator[None]:
    """Keep what the file readers log in this thread, such as a skipped sheet, as notices."""
    thread = threading.get_ident()

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.thread == thread:
                context.notice(record.getMessage())

    logger, handler = logging.getLogger("zheval.data"), Handler(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def _check_abilities(benchmark: Benchmark, context: Context) -> None:
    if benchmark.needs_loglikelihoods and not context.loglikelihoods:
        raise InputError(
            f"the protocol {benchmark.protocol} needs log-likelihoods, and this model gives none",
            "Leave --protocol out to get one that generates. If the model is a server that has "
            "log-probabilities (`zheval probe` tells), add logprobs=true to it.",
            Place(benchmark.label),
        )
    if benchmark.judged and not context.judge:
        raise InputError(
            "its replies are graded by a judge, and none is given",
            "Add --judge MODEL, or --judge people to generate now and grade on sheets later.",
            Place(benchmark.label),
        )


def _is_same(model: Model, judge: Model) -> bool:
    same_name = model.backend.name == judge.backend.name
    return same_name or model.setup.identity == judge.setup.identity


def brief(value: object) -> str:
    """A value as a part of a signature: itself if that is short and plain, else its hash."""
    if isinstance(value, list | tuple):
        text = "+".join(map(str, value))
    else:
        text = value if isinstance(value, str) else _encode(value).decode()
    plain = len(text) <= 64 and text.isprintable() and "|" not in text
    return text if plain else fingerprint(value)
