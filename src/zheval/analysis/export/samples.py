"""The few items that a report shows: a fixed draw from each way in which an item can end."""

import bisect
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from zheval.core.digest import digest
from zheval.core.items import LETTERS, OUTCOMES, Record
from zheval.core.requests import Likelihood, Turn

_OF_EACH = 4
_MOST_CHARACTERS = 2000
_TITLES = ("wrong", "right", "lowest scores", "highest scores", *OUTCOMES, "not scored yet")


@dataclass(frozen=True)
class Passage:
    """A text under its title, with the words that an answer or a grade was read from."""

    title: str
    before: str
    evidence: str = ""
    after: str = ""
    folded: bool = False


@dataclass(frozen=True)
class Option:
    label: str
    text: str
    gold: bool
    chosen: bool
    probability: float | None
    """Among the options, where the model was asked by log-likelihood."""


@dataclass(frozen=True)
class Sample:
    record: Record
    question: str
    options: list[Option]
    passages: list[Passage]


@dataclass(frozen=True)
class Shelf:
    title: str
    total: int
    """How many items these were chosen from."""
    samples: list[Sample]


def choose(records: Iterable[Record], headline: str) -> list[Shelf]:
    """The same items each time for one run, in memory that does not grow with the run."""
    totals: Counter[str] = Counter()
    kept: defaultdict[str, list[tuple[tuple[float, bytes], Record]]] = defaultdict(list)
    for record in records:
        for title, rank in _shelves(record, headline):
            totals[title] += 1
            entry = ((rank, digest(record.item.id)), record)
            bisect.insort(kept[title], entry, key=lambda entry: entry[0])
            del kept[title][_OF_EACH:]
    shelves, shown = [], set()
    for title in _TITLES:
        if chosen := [record for _, record in kept[title] if record.position not in shown]:
            shown |= {record.position for record in chosen}
            shelves.append(Shelf(title, totals[title], list(map(_sample, chosen))))
    return shelves


def _shelves(record: Record, headline: str) -> Iterator[tuple[str, float]]:
    score = record.score
    if score is None:
        yield "not scored yet", 0
    elif score.outcome != "answered" or not score.values:
        yield score.outcome, 0
    elif record.item.gold and score.answer:
        yield "right" if score.answer == record.item.gold else "wrong", 0
    elif headline in score.values:
        yield "lowest scores", score.values[headline]
        yield "highest scores", -score.values[headline]
    else:
        yield "answered", 0


def _sample(record: Record) -> Sample:
    question = _clipped(record.item.question)
    return Sample(record, question, list(_options(record)), list(_passages(record)))


def _options(record: Record) -> Iterator[Option]:
    item = record.item
    gold, answer = item.gold or "", (record.score and record.score.answer) or ""
    labels = "123456789" if gold.isdigit() or answer.isdigit() else LETTERS
    logs = (record.turns[-1].reply.loglikelihoods if record.turns else None) or ()
    known = [value for value in logs if value is not None]
    weights = [math.exp(v - max(known)) for v in known] if len(known) == len(item.options) else []
    for number, (label, text) in enumerate(zip(labels, item.options, strict=False)):
        probability = weights[number] / sum(weights) if weights else None
        yield Option(label, _clipped(text), label in gold, label in answer, probability)


def _passages(record: Record) -> Iterator[Passage]:
    item, score = record.item, record.score
    verdicts = score.verdicts if score else ()
    evidence = (score and score.evidence) or ""
    if item.references and not item.options:
        yield Passage("Reference", _clipped("\n".join(item.references)))
    for number, turn in enumerate(record.turns):
        if number and not isinstance(prompt := turn.request.prompt, str) and prompt:
            yield Passage("Then asked", _clipped(prompt[-1].content))
        last = number == len(record.turns) - 1
        yield from _said("Reply", turn, evidence if last and not verdicts else "")
    # The evidence is that of the last verdict that has any.
    source = max((n for n, t in enumerate(verdicts) if evidence in t.reply.text), default=None)
    for number, turn in enumerate(verdicts):
        yield from _said("Judge", turn, evidence if number == source else "")


def _said(title: str, turn: Turn, evidence: str) -> Iterator[Passage]:
    reply = turn.reply
    if reply.thinking:
        yield Passage("Thinking", _clipped(reply.thinking), folded=True)
    if reply.error:
        yield Passage(f"{title} ({reply.status})", _clipped(reply.error))
    if not isinstance(turn.request, Likelihood) and (reply.text or not reply.error):
        before, found, after = reply.text.rpartition(evidence) if evidence else ("", "", reply.text)
        yield Passage(title, _clipped(before), _clipped(found), _clipped(after))


def _clipped(text: str) -> str:
    if len(text) <= _MOST_CHARACTERS:
        return text
    half = _MOST_CHARACTERS // 2
    return f"{text[:half]} […{len(text) - 2 * half:,} characters left out…] {text[-half:]}"
