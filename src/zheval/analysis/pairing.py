"""The items that two runs have in common, streamed side by side."""

from collections.abc import Iterator
from dataclasses import dataclass

from zheval.core.items import Item, Record
from zheval.scoring.measures import Family
from zheval.scoring.tally import families
from zheval.store import Run


@dataclass(frozen=True)
class Cluster:
    """One cluster in both runs. Its families, and their records, match one for one."""

    first: list[Family]
    second: list[Family]

    def records(self) -> Iterator[tuple[Record, Record]]:
        for ours, theirs in zip(self.first, self.second, strict=True):
            yield from zip(ours, theirs, strict=True)


def common_clusters(first: Run, second: Run) -> Iterator[Cluster]:
    others = second.records.clusters()
    other = next(others, None)
    for name, records in first.records.clusters():
        while other and other[0] < name:
            other = next(others, None)
        if other and other[0] == name:
            # Ids alone do not do: law/0 is one question in val and another in test.
            theirs = {_identity(r.item): r for family in families(other[1]) for r in family}
            ours = families(record for record in records if _identity(record.item) in theirs)
            if ours:
                yield Cluster(ours, [[theirs[_identity(r.item)] for r in f] for f in ours])


def _identity(item: Item) -> tuple[object, ...]:
    return item.id, item.question.strip(), frozenset(option.strip() for option in item.options)
