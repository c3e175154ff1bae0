"""What calamine does not tell: number formats, error cells, formulas without a result, and size.

It returns 50% as 0.5 and #DIV/0! as an empty cell. It also allocates a sheet's whole rectangle, so
that one stray cell in the far corner would end the process. The survey therefore comes first.
"""

import functools
import posixpath
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from xml.parsers import expat

from zheval.core.errors import InputError, Place
from zheval.data.tables import limits
from zheval.data.tables.row import Unreadable
from zheval.data.tables.workbook.formats import BUILT_IN, GENERAL

Attributes = dict[str, str]

_ERROR = Unreadable(
    "the cell shows an error value, such as #NAME? or #N/A",
    "Correct the formula. To keep text that starts with =, + or -, type ' before it.",
)
_NO_RESULT = Unreadable(
    "the cell is a formula whose result was never stored",
    "Open the workbook in Excel or WPS and save it. If the cell is text, type ' before it.",
)


@dataclass(slots=True)
class SheetSurvey:
    """Facts about cells, by row and then by column, both from 0."""

    formats: dict[int, dict[int, str]] = field(default_factory=dict)
    """The format of each number that has one."""
    faults: dict[int, dict[int, Unreadable]] = field(default_factory=dict)
    """Why a cell is unreadable, if calamine finds no value in it."""


@dataclass(frozen=True, slots=True)
class Survey:
    sheets: dict[str, SheetSurvey]
    counts_from_1904: bool


def survey_workbook(archive: zipfile.ZipFile, name: str) -> Survey:
    place = Place(name)
    unpacked = sum(member.file_size for member in archive.infolist())
    remedy = "Save the sheet as CSV, which is read a row at a time."
    limits.check_bytes(unpacked, limits.UNPACKED_BYTES, "the workbook, unpacked,", place, remedy)
    parts = {part.replace("\\", "/").lower(): part for part in archive.namelist()}
    if "xl/workbook.xml" not in parts:
        raise InputError(
            "this is a zip archive or a document, not an xlsx workbook",
            "Unpack it and give the table inside, or save it as .xlsx.",
            place,
        )
    # zipfile stops at a member's stated size and checks its checksum, which calamine does not.
    if damaged := archive.testzip():
        raise zipfile.BadZipFile(f"bad checksum for {damaged}")

    def scan(part: str, on_start: Callable[[str, Attributes], None]) -> None:
        parser = expat.ParserCreate()
        parser.StartElementHandler = on_start
        parser.StartDoctypeDeclHandler = _refuse_doctype
        with archive.open(parts[part.lower()]) as stream:
            while chunk := stream.read(limits.MIB):
                parser.Parse(chunk)
        parser.Parse(b"", True)

    def elements(part: str) -> list[tuple[str, Attributes]]:
        found: list[tuple[str, Attributes]] = []
        if part in parts:
            scan(part, lambda tag, attributes: found.append((_local(tag), attributes)))
        return found

    targets = {
        attributes["Id"]: posixpath.normpath(posixpath.join("/xl", attributes["Target"]))[1:]
        for tag, attributes in elements("xl/_rels/workbook.xml.rels")
        if tag == "Relationship"
    }
    formats = _formats_by_style(elements("xl/styles.xml"))
    sheets = {}
    counts_from_1904 = False
    for tag, attributes in elements("xl/workbook.xml"):
        if tag == "workbookPr" and attributes.get("date1904") in ("1", "true"):
            counts_from_1904 = True
        elif tag == "sheet":
            link = {_local(key): value for key, value in attributes.items()}["id"]
            scanner = _SheetScanner(formats, Place(f"{name}, sheet {attributes['name']}"))
            scan(targets[link], scanner.start)
            sheets[attributes["name"]] = scanner.survey
    return Survey(sheets, counts_from_1904)


@functools.lru_cache(maxsize=256)
def _local(tag: str) -> str:
    return tag.rpartition(":")[2]


@functools.lru_cache(maxsize=1024)
def _column_index(letters: str) -> int:
    return functools.reduce(lambda index, letter: index * 26 + int(letter, 36) - 9, letters, 0) - 1


def _refuse_doctype(*_: object) -> None:
    raise ValueError("a part of it declares XML entities")


def _formats_by_style(styles: list[tuple[str, Attributes]]) -> dict[str, str]:
    """The number format of each cell style that has one, by the style's index."""
    codes = dict(BUILT_IN)
    used: list[int] = []
    section = ""
    for tag, attributes in styles:
        if tag in ("numFmts", "cellStyleXfs", "cellXfs", "dxfs"):
            section = tag
        elif (section, tag) == ("numFmts", "numFmt"):
            codes[int(attributes["numFmtId"])] = attributes["formatCode"]
        elif (section, tag) == ("cellXfs", "xf"):
            used.append(int(attributes.get("numFmtId", 0)))
    formats = {str(style): codes.get(n, f"built-in {n}") for style, n in enumerate(used)}
    return {style: code for style, code in formats.items() if code not in GENERAL}


class _SheetScanner:
    """Follows the start tags of one sheet."""

    def __init__(self, formats: dict[str, str], place: Place) -> None:
        self.survey = SheetSurvey()
        self._formats = formats
        self._place = place
        self._row = self._column = -1
        self._height = self._width = 0
        self._cell: Attributes = {}

    def start(self, tag: str, attributes: Attributes) -> None:
        tag = _local(tag)
        if tag == "c":
            self._cell = attributes
            if reference := attributes.get("r"):
                letters = reference.rstrip("0123456789")
                self._row, self._column = int(reference[len(letters) :]) - 1, _column_index(letters)
            else:
                self._column += 1
        elif tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 2)) - 1, -1
        elif tag in ("v", "is", "f"):
            self._content(tag, self._cell)
        elif tag == "extLst":  # Rules of validation and colouring, with formulas of their own.
            self._cell = {"t": "none"}

    def _content(self, tag: str, cell: Attributes) -> None:
        if self._row >= self._height or self._column >= self._width:
            self._grow()
        kind = cell.get("t", "n")
        if kind == "e" or (kind == "n" and tag == "f"):
            fault = _ERROR if kind == "e" else _NO_RESULT
            self.survey.faults.setdefault(self._row, {})[self._column] = fault
        elif kind in ("n", "d") and (code := self._formats.get(cell.get("s", "0"))):
            self.survey.formats.setdefault(self._row, {})[self._column] = code

    def _grow(self) -> None:
        self._height = max(self._height, self._row + 1)
        self._width = max(self._width, self._column + 1)
        if self._height * self._width > limits.SHEET_CELLS:
            raise InputError(
                f"the sheet spans {self._height:,} rows and {self._width:,} columns, more than "
                f"the limit of {limits.SHEET_CELLS:,} cells",
                "Delete stray cells far from the table, or save the sheet as CSV.",
                self._place,
            )
