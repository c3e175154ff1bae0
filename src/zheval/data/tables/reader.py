"""Reading a table as rows with canonical names."""

import csv
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from typing import Any

from zheval.core.errors import InputError, Place, require

File = Traversable


@dataclass(slots=True)
class Row:
    _place: Place
    _cells: dict[str, Any]
    position: int

    def __getitem__(self, name: str) -> str:
        value = self._cells.get(name)
        if value is None:
            return ""
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    def __contains__(self, name: str) -> bool:
        return name in self._cells

    def value(self, name: str) -> Any:
        value = self._cells.get(name)
        if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
            return json.loads(value)
        return value

    def required(self, name: str) -> str:
        if not self[name].strip():
            raise InputError("the cell is empty", "Fill it in.", self.place(name))
        return self[name]

    def place(self, name: str | None = None) -> Place:
        return Place(self._place.file, self._place.row, name)


def read_text(file: File) -> str:
    return file.read_bytes().decode("utf-8-sig")


def read_json(file: File) -> Any:
    return json.loads(read_text(file))


def read_json_lines(file: File) -> Iterator[tuple[Place, Any]]:
    for number, line in enumerate(read_text(file).split("\n"), 1):
        if line.strip():
            yield Place(str(file), number), json.loads(line)


def read_table(
    file: File,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    aliases: Mapping[str, Sequence[str]] = {},
) -> Iterator[Row]:
    names = {
        spelling.casefold(): name
        for name in (*required, *optional)
        for spelling in (name, *aliases.get(name, ()))
    }
    records: list[dict[str, Any]]
    if file.name.endswith(".parquet"):
        parquet = require("pyarrow.parquet", "parquet")
        records = parquet.read_table(io.BytesIO(file.read_bytes())).to_pylist()
    elif file.name.endswith((".json", ".jsonl")):
        if read_text(file).lstrip().startswith("["):
            records = read_json(file)
        else:
            records = [value for _, value in read_json_lines(file)]
    else:
        records = list(csv.DictReader(io.StringIO(read_text(file), newline="")))
    for position, record in enumerate(records):
        cells = {names[k.casefold()]: v for k, v in record.items() if k.casefold() in names}
        place = Place(str(file), position + 1)
        for name in required:
            if name not in cells:
                raise InputError(f"there is no column {name!r}", "Add it.", place)
        yield Row(place, cells, position)
