"""What the BENCHMARK arguments stand for, once suites and rounds are opened up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from zheval.benchmarks.registry import Entry, entries
from zheval.benchmarks.suites import find_suite
from zheval.core.errors import InputError, Place
from zheval.store import Store

ROUND = "round:"


@dataclass(frozen=True)
class Part:
    entry: Entry
    data: Path | None
    round: str | None = None
    keys: frozenset[str] | None = None
    """The questions of its round."""
    suite: str | None = None


def line_up(
    specs: Sequence[str], data: Path | None, store: Store | None, within: tuple[str, ...] = ()
) -> Iterator[Part]:
    for spec in specs:
        if spec in within:
            raise InputError("this suite includes itself", "Remove that entry.", Place(spec))
        if spec.startswith(ROUND) and store:
            drawn = store.rounds.find(spec.removeprefix(ROUND))
            keys, own = store.rounds.keys(drawn.name), Path(drawn.data) if drawn.data else data
            for part in line_up(drawn.benchmarks, own, None, (*within, spec)):
                yield replace(part, round=drawn.name, keys=keys)
        elif suite := find_suite(spec):
            for part in line_up(suite.benchmarks, data, store, (*within, spec)):
                yield replace(part, suite=spec)
        else:
            for entry in entries(spec):
                # `data=` gives one benchmark its own --data.
                options = dict(entry.options)
                given = options.pop("data", None)
                yield Part(replace(entry, options=options), Path(str(given)) if given else data)
