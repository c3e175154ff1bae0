"""What counts as a copy of an item.

A gram of a question weighs 1 divided by the number of the benchmark's items that have it, so the
wording that exams share (下列说法正确的是) weighs next to nothing. Each option is looked for by
itself, so their order and labels do not matter.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from zheval.analysis.overlap.folding import GRAM, folded
from zheval.core.items import LETTERS, Item

ANCHORS = 8

_QUESTION_SHARE = 0.75
_OPTIONS_SHARE = 0.7
# The least weight of a question, in grams, for it to be recognised:
_OPEN_WEIGHT = 5  # as an open question,
_ANSWERED_WEIGHT = 8  # with the right option alone,
_BARE_WEIGHT = 25  # and without any of its options.
_LONGEST_QUESTION = 2000
_LONGEST_OPTION = 200
_ROOM_PER_PART = 40
"""For labels, JSON keys and instructions between the parts."""


def grams(text: str) -> list[str]:
    """A text that is shorter than a gram is one itself."""
    return [text[start : start + GRAM] for start in range(max(len(text) - GRAM + 1, 1))]


@dataclass(frozen=True)
class Target:
    """An item, folded."""

    benchmark: str
    item: Item
    question: str
    options: tuple[str, ...]
    counts: Mapping[str, int]
    """How many unrelated items of the benchmark have each gram."""

    @property
    def reach(self) -> int:
        """How far from any one of its characters a copy can extend."""
        return sum(len(part) + _ROOM_PER_PART for part in (self.question, *self.options))

    def anchors(self) -> list[str]:
        """Rare grams from all over it, most of which any copy has. None if it is too short."""
        pool = grams(self.question)
        weight = sum(1 / self.counts[gram] for gram in pool)
        if not self.options and weight < _OPEN_WEIGHT:
            return []
        if weight < _ANSWERED_WEIGHT:
            pool += [gram for option in self.options for gram in grams(option)]
        pool = [gram for gram in dict.fromkeys(pool) if len(gram) == GRAM]
        least = min((self.counts[gram] for gram in pool), default=0)
        rare = [gram for gram in pool if self.counts[gram] <= least + 1]
        count = min(ANCHORS, len(rare))
        return [rare[number * len(rare) // count] for number in range(count)]

    def shares(self, text: str) -> tuple[float, float | None] | None:
        """How much of the question and of the options a folded text has, if that makes a copy."""
        weights = [(1 / self.counts[gram], gram in text) for gram in grams(self.question)]
        weight = sum(each for each, _ in weights)
        question = sum(each for each, found in weights if found) / weight
        if question < _QUESTION_SHARE:
            return None
        if not self.options:
            return question, None
        found = [_share(option, text) for option in self.options]
        options = sum(found) / len(found)
        right = [n for n, letter in enumerate(LETTERS[: len(found)]) if letter == self.item.gold]
        # A single character is in most texts by chance.
        answered = any(found[n] >= _QUESTION_SHARE and len(self.options[n]) > 1 for n in right)
        if options >= _OPTIONS_SHARE or weight >= (_ANSWERED_WEIGHT if answered else _BARE_WEIGHT):
            return question, options
        return None

    def start(self, text: str) -> int:
        """Where the question starts in a text that has a copy."""
        for length in (3 * GRAM, GRAM):
            for offset in range(max(len(self.question) - length + 1, 1)):
                if (place := text.find(self.question[offset : offset + length])) >= 0:
                    return place
        return 0


def _share(part: str, text: str) -> float:
    pieces = grams(part)
    return sum(gram in text for gram in pieces) / len(pieces)


def targets_of(benchmark: str, items: Iterable[Item]) -> Sequence[Target]:
    counts: Counter[str] = Counter()
    targets = []
    clusters: dict[str, list[str]] = {}
    for item in items:
        # Of a long question, the end: the passage before it may be that of other items too.
        question = folded(item.question)[-_LONGEST_QUESTION:]
        options = tuple(folded(option)[:_LONGEST_OPTION] for option in item.options)
        targets.append(Target(benchmark, item, question, options, counts))
        clusters.setdefault(item.cluster_id, []).extend([question, *options])
    # Items that are the same, or related, do not make each other's words boilerplate.
    for parts in {frozenset(parts) for parts in clusters.values()}:
        counts.update({gram for part in parts for gram in grams(part)})
    return targets
