"""The parameters that the pages and the API share."""

from typing import Annotated, Literal

import fastapi

from zheval.analysis.leaderboard import group_of
from zheval.core.items import Outcome
from zheval.store.search import Query

Offset = Annotated[int, fastapi.Query(ge=0, le=2**40)]
JobNumber = Annotated[int, fastapi.Path(ge=1, le=2**40)]


def _query(
    outcome: Outcome | Literal[""] = "",
    group: str = "",
    mark: Literal["", "right", "wrong"] = "",
    q: str = "",
    order: Literal["", "lowest"] = "",
) -> Query:
    return Query(
        outcome=outcome or None,
        group=group_of(group),
        mark=mark or None,
        text=q.strip(),
        lowest_first=order == "lowest",
    )


Filtered = Annotated[Query, fastapi.Depends(_query)]
