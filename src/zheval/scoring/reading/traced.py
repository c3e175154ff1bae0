"""Rewriting a text without losing where each part of it came from."""

import re
from bisect import bisect_right
from collections.abc import Iterable

Edit = tuple[int, int, str]
"""A start, an end, and what replaces the text between them."""


class Traced:
    """A text that can quote the original words behind any span of itself."""

    __slots__ = ("_edits", "_parent", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        self._parent: Traced | None = None
        self._edits: list[tuple[int, int, int, int]] = []  # the span here, then in the parent

    def respell(self, text: str) -> "Traced":
        """Another text of the same length, character for character."""
        child = Traced(text)
        child._parent = self
        return child

    def edit(self, edits: Iterable[Edit]) -> "Traced":
        """Apply edits, which must come in order and not overlap."""
        pieces, spans, done, length = [], [], 0, 0
        for start, end, replacement in edits:
            pieces += [self.text[done:start], replacement]
            length += start - done
            spans.append((length, length + len(replacement), start, end))
            length += len(replacement)
            done = end
        if not spans:
            return self
        child = self.respell("".join(pieces) + self.text[done:])
        child._edits = spans
        return child

    def sub(self, pattern: re.Pattern[str], replacement: str) -> "Traced":
        """Replace each match by a fixed text."""
        if not pattern.search(self.text):
            return self
        return self.edit((*found.span(), replacement) for found in pattern.finditer(self.text))

    def cut(self, start: int, end: int) -> "Traced":
        """The part from `start` to `end`, in time proportional to that part."""
        child = self.respell(self.text[start:end])
        child._edits = [(0, 0, 0, start)]
        return child

    def quote(self, start: int, end: int) -> str:
        """The original text behind a span that is not empty."""
        if self._parent is None:
            return self.text[start:end]
        return self._parent.quote(self._origin(start)[0], self._origin(end - 1)[1])

    def _origin(self, position: int) -> tuple[int, int]:
        index = bisect_right(self._edits, position, key=lambda edit: edit[0]) - 1
        if index >= 0:
            _, end, old_start, old_end = self._edits[index]
            if position < end:
                return old_start, old_end
            position += old_end - end
        return position, position + 1
