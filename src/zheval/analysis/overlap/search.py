"""Searching a stream of text for targets: arrays find the candidates, and each is then checked."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from zheval.analysis.overlap.folding import Units, fold, gram_numbers, to_text, to_units
from zheval.analysis.overlap.targets import ANCHORS, Target

MOST_PLACES = 20
"""An item is no longer looked for once it has been found this often."""

_SIEVE_BITS = 22
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_BITS_SET = np.array([mask.bit_count() for mask in range(2**ANCHORS)])
_MOST_CARRIED = 2**18
_EXCERPT = 120


@dataclass(frozen=True)
class Copy:
    target: Target
    line: int
    shares: tuple[float, float | None]
    excerpt: str


class Searcher:
    """Its memory depends on the targets, and not on how much text it has searched."""

    def __init__(self, targets: Sequence[Target]) -> None:
        anchors = [target.anchors() for target in targets]
        self.too_short = [t for t, found in zip(targets, anchors, strict=True) if not found]
        self._targets = targets
        counts = np.array([len(found) for found in anchors])
        grams = to_units("".join(chain.from_iterable(anchors))).view("<u8")
        order = np.argsort(grams)
        self._grams = grams[order]
        self._owners = np.repeat(np.arange(len(targets)), counts)[order]
        self._bits = np.array([1 << n for count in counts for n in range(count)], int)[order]
        self._needed = (counts + 1) // 2
        self._reach = np.array([target.reach for target in targets])
        self._places = np.zeros(len(targets), int)
        self._sieve = np.zeros(2**_SIEVE_BITS, bool)
        self._sieve[_slots(grams)] = True

    def search(self, blocks: Iterable[Units]) -> Iterator[Copy]:
        """The copies in one file. Blocks overlap, so that each hit is seen with all around it."""
        margin = int(self._reach.max())
        units: Units = np.zeros(0, "<u2")
        line, before, done = 1, 0, 0  # Of the file, in folded characters: dropped, and searched.
        ends: dict[int, int] = {}  # Where each target's latest copy ends.
        for block in chain(blocks, [None]):
            units = units if block is None else np.concatenate([units, block])
            codes = fold(units)
            origins = np.flatnonzero(codes)
            codes = codes[origins]
            feeds = np.flatnonzero(units == ord("\n"))
            limit = len(codes) if block is None else max(len(codes) - margin, done - before)
            # A long run of punctuation is not carried over for the sake of the margin.
            dropped = int(np.searchsorted(origins, len(units) - _MOST_CARRIED))
            limit, dropped = max(limit, dropped), max(limit - margin, dropped)
            for number, hit in self._candidates(codes, done - before, limit):
                target, reach = self._targets[number], int(self._reach[number])
                low = max(hit - reach, ends.get(number, 0) - before, 0)
                if low > hit or self._places[number] >= MOST_PLACES:
                    continue
                text = to_text(codes[low : hit + reach])
                if shares := target.shares(text):
                    start = low + target.start(text)
                    ends[number] = before + start + max(len(target.question), 1)
                    self._places[number] += 1
                    origin = origins[start]
                    excerpt = " ".join(to_text(units[origin : origin + _EXCERPT]).split())
                    yield Copy(target, line + int(np.searchsorted(feeds, origin)), shares, excerpt)
            done = before + limit
            cut = origins[dropped] if dropped < len(origins) else len(units)
            units, line = units[cut:], line + int(np.searchsorted(feeds, cut))
            before += dropped

    def _candidates(self, codes: Units, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Each hit between two positions that lies in a run of half a target's anchors."""
        grams = gram_numbers(codes)
        hits = np.flatnonzero(self._sieve.take(_slots(grams)))
        first = np.searchsorted(self._grams, grams[hits])
        counts = np.searchsorted(self._grams, grams[hits], "right") - first
        # A gram may be an anchor of several targets, and then gives a row for each.
        rows = np.repeat(first - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        order = np.argsort(self._owners[rows], kind="stable")
        rows, hits = rows[order], np.repeat(hits, counts)[order]
        owners = self._owners[rows]
        opens = (np.diff(owners, prepend=-1) != 0) | (
            np.diff(hits, prepend=0) > self._reach[owners]
        )
        seen = np.bitwise_or.reduceat(self._bits[rows], np.flatnonzero(opens))
        enough = _BITS_SET[seen][np.cumsum(opens) - 1] >= self._needed[owners]
        keep = enough & (start <= hits) & (hits < end) & (self._places[owners] < MOST_PLACES)
        return zip(owners[keep].tolist(), hits[keep].tolist(), strict=True)


def _slots(grams: NDArray[np.uint64]) -> NDArray[np.int64]:
    return (grams * _GOLDEN_RATIO >> np.uint64(64 - _SIEVE_BITS)).view(np.int64)
