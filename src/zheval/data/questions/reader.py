"""A question file as items."""

import itertools
from collections.abc import Iterator
from typing import Any

from zheval.core.items import Item
from zheval.data.questions.answers import TRUE_FALSE, settle
from zheval.data.questions.conventions import Conventions, find_conventions
from zheval.data.questions.drafts import COLUMNS, Draft, read_draft
from zheval.data.questions.kinds import Kind
from zheval.data.tables import File, read_table

KEPT_ROWS = 20_000
"""A file of fewer rows is read once and kept. A longer one is read twice, and streams."""


def read_questions(file: File) -> Iterator[Item]:
    """The questions of a user's file, which are all choice questions or all open ones.

    The whole file is checked before the first item is yielded. A choice item has `options`, and
    `gold` if the file has answers. `details["multiple"]` is True where the model must be told that
    several may be right; it never depends on the item's own answer. An open item has no options,
    and may have `references` and `details["rubric"]`. Either may have `details["explanation"]`.
    """
    drafts = _drafts(file)
    kept = list(itertools.islice(drafts, KEPT_ROWS))
    conventions = find_conventions(itertools.chain(kept, drafts))
    for draft in kept if len(kept) < KEPT_ROWS else _drafts(file):
        yield _item(draft, conventions)


def _drafts(file: File) -> Iterator[Draft]:
    return map(read_draft, read_table(file, ["question"], COLUMNS))


def _item(draft: Draft, conventions: Conventions) -> Item:
    identity = draft.id or str(draft.row.position), draft.question
    groups = {"subject": draft.subject} if draft.subject else {}
    details: dict[str, Any] = {"explanation": draft.explanation} if draft.explanation else {}
    if conventions.is_open:
        if draft.rubric:
            details["rubric"] = draft.rubric
        return Item(*identity, references=draft.answers, groups=groups, details=details)
    gold = None
    if draft.readings:
        place = draft.row.place(draft.column)
        gold = settle(draft.answer, draft.readings, conventions.styles, place)
    is_unmarked = draft.kind in (None, Kind.OPEN) and bool(draft.options)
    if draft.kind is Kind.MULTIPLE or (conventions.hides_multiple and is_unmarked):
        details["multiple"] = True
    return Item(*identity, draft.options or TRUE_FALSE, gold, groups=groups, details=details)
