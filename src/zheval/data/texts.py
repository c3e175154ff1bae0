"""Users' tables whose cells are all plain text, such as pairs of replies or two-turn items."""

from collections.abc import Iterator, Sequence

from zheval.core.errors import InputError, Place
from zheval.data.questions.cells import text_of
from zheval.data.tables import File, read_table


def read_texts(
    file: File,
    required: Sequence[str],
    optional: Sequence[str] = (),
) -> Iterator[tuple[dict[str, str], Place]]:
    """Each row's tidy cells, with a unique `id`: the file's own, else the row's position."""
    rows_by_id: dict[str, int | None] = {}
    for row in read_table(file, required, ["id", *optional]):
        for name in [*required, *(["id"] if "id" in row else [])]:
            row.required(name)
        cells = {name: text_of(row, name) for name in ("id", *required, *optional)}
        name = cells["id"] = cells["id"] or str(row.position)
        if name in rows_by_id:
            cause = f"the id {name!r} is also that of row {rows_by_id[name]}"
            raise InputError(cause, "Give each row its own id.", row.place("id"))
        rows_by_id[name] = row.place().row
        yield cells, row.place()


def has_column(file: File, name: str) -> bool:
    """Whether a file is a table with this column. If not, its real reader will say what it is."""
    try:
        return name in next(read_table(file, [name]))
    except InputError:
        return False
