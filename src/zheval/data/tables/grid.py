"""Finding the header and the data in rows of cells, for delimited text and sheets alike."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from zheval.data.tables import limits
from zheval.data.tables.header import Header, Schema

Line = tuple[int, Sequence[Any]]
"""A row's number and its cells."""


@dataclass(frozen=True, slots=True)
class Grid:
    header: Header
    """The header, or failing that the row that is most like one."""
    number: int
    """The header's row."""
    body: Iterator[Line]
    """The rows below it, without empty ones and repeats of the header."""


def find_grid(lines: Iterator[Line], schema: Schema) -> Grid | None:
    """The table below any titles and notes, or None if no row is filled."""
    filled: Iterator[Line] = (line for line in lines if not _is_blank(line[1]))
    best: tuple[int, Header] | None = None
    for number, cells in itertools.islice(filled, limits.HEADER_ROWS):
        header = schema.match(tuple(cell if isinstance(cell, str) else "" for cell in cells))
        if best and best[1].columns and not best[1].missing:
            # The first row with the required names may be a title, or the top of two header rows.
            if likeness(header) < likeness(best[1]) or len(header.columns) < 2:
                filled = itertools.chain([(number, cells)], filled)
                break
            best = number, header
        elif best is None or likeness(header) > likeness(best[1]):
            best = number, header
    if best is None:
        return None
    number, header = best
    return Grid(header, number, _without_repeats(filled, header))


def likeness(header: Header) -> tuple[int, int]:
    """Orders rows by how much they look like the header."""
    return -len(header.missing), len(header.columns)


def _is_blank(cells: Sequence[Any]) -> bool:
    for cell in cells:  # noqa: SIM110 (this runs for every row, and a loop is the quickest)
        if cell and not (isinstance(cell, str) and cell.isspace()):
            return False
    return True


def _without_repeats(lines: Iterator[Line], header: Header) -> Iterator[Line]:
    """Files that were joined end to end have their header again, perhaps with a byte-order mark."""
    first, *rest = header.titles
    firsts = (first, f"\ufeff{first}", f'\ufeff"{first}"')
    return (line for line in lines if line[1][0] not in firsts or list(line[1][1:]) != rest)
