"""Telling a model's thinking from its reply."""

import re
from collections.abc import Sequence
from functools import lru_cache

THINKING_MARKS: tuple[tuple[str, str], ...] = (
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("◁think▷", "◁/think▷"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),
    ("", "assistantfinal"),  # gpt-oss, decoded without its special tokens
)
"""Opening and closing marks. Case is ignored, and an empty opening mark means there is none."""

# Only the first is taken for a wrapper where no thinking precedes it: the others occur in XML.
_WRAPPERS = (
    ("<answer>", "</answer>"),
    ("<output>", "</output>"),
    ("<response>", "</response>"),
    ("<|begin_of_solution|>", "<|end_of_solution|>"),
    ("<|start_response|>", "<|end_response|>"),
    ("<|start_text|>", "<|end_text|>"),
)
_CHANNEL_FRAME = re.compile(r"<\|start\|>assistant|<\|(?:end|return)\|>")
_CHANNEL_END = re.compile(r"<\|(?:end|return)\|>\Z")
_QUOTES = {"``", '""', "''", "“”", "‘’", "「」"}


def split_thinking(text: str, marks: Sequence[tuple[str, str]] = THINKING_MARKS) -> tuple[str, str]:
    """Split a text into its thinking and its reply. The reply is a substring of the text.

    The reply is what follows the last closing mark, whether or not the opening mark is there,
    since chat templates often put that one in the prompt. A block that is never closed is all
    thinking. Where nothing follows the thinking, the reply is what preceded it.
    """
    opened: int | None = None  # where the block that is still open began
    start = end = done = 0  # the reply so far, and the end of the last block
    pattern = _pattern(tuple(map(tuple, marks)))
    for mark in pattern.finditer(text):
        if text[mark.start() - 1 : mark.start()] + text[mark.end() : mark.end() + 1] in _QUOTES:
            continue  # the text speaks of the mark
        if mark["closing"]:
            if opened is not None and _CHANNEL_FRAME.sub("", text[done:opened]).strip():
                start, end = done, opened
            opened, done = None, mark.end()
        elif opened is None:
            opened = mark.start()
    if opened is not None and not _opens_line(text[done:opened]):
        opened = None
    if opened is None and not done:
        return "", _unwrap(text, _WRAPPERS[:1])
    if _CHANNEL_FRAME.sub("", text[done:opened]).strip():
        start, end = done, len(text) if opened is None else opened
    thinking = _CHANNEL_FRAME.sub("", pattern.sub("\n", text[:start] + text[end:]))
    return thinking.strip(), _unwrap(_CHANNEL_END.sub("", text[start:end].strip()))


@lru_cache(maxsize=16)
def _pattern(marks: tuple[tuple[str, ...], ...]) -> re.Pattern[str]:
    opening, closing = (
        "|".join(re.escape(pair[side]) for pair in marks if pair[side]) or "(?!)" for side in (0, 1)
    )
    # The look-ahead lets the engine skip most positions at once.
    first = re.escape("".join({mark[:1] for pair in marks for mark in pair}) or " ")
    return re.compile(f"(?=[{first}])(?:(?P<closing>{closing})|{opening})", re.IGNORECASE)


def _opens_line(before: str) -> bool:
    """An unclosed mark in the middle of a sentence is part of that sentence."""
    before = _CHANNEL_FRAME.sub("", before).rstrip(" \t\ufeff")
    return not before or before[-1] in "\n>。.!！?？"


def _unwrap(reply: str, wrappers: Sequence[tuple[str, str]] = _WRAPPERS) -> str:
    """Take off a wrapper that holds the whole reply; it may have lost its end to a token limit."""
    text = reply.strip()
    if not text.startswith("<"):
        return reply
    for opening, closing in wrappers:
        if text[: len(opening)].lower() == opening:
            inside = text[len(opening) :]
            if inside[-len(closing) :].lower() == closing:
                inside = inside[: -len(closing)]
            if closing not in inside.lower():
                return inside.strip()
    return reply
