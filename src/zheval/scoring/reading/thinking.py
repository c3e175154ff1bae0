"""Telling a model's thinking from its reply."""

from collections.abc import Sequence

THINKING_MARKS: tuple[tuple[str, str], ...] = (
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
)


def split_thinking(text: str, marks: Sequence[tuple[str, str]] = THINKING_MARKS) -> tuple[str, str]:
    """Split a text into its thinking and its reply."""
    for opening, closing in marks:
        if closing in text:
            thinking, _, reply = text.rpartition(closing)
            return thinking.replace(opening, "").strip(), reply.strip()
        if opening in text:
            reply, _, thinking = text.partition(opening)
            return thinking.strip(), reply.strip()
    return "", text
