"""The zip of XML parts that an xlsx file is, checked before anything unpacks it."""

import functools
import zipfile
from collections.abc import Callable
from xml.parsers import expat

from zheval.core.errors import InputError, Place
from zheval.data.tables import limits

Attributes = dict[str, str]

AS_CSV = "Save the sheet as CSV, which is read a row at a time."


class Package:
    def __init__(self, archive: zipfile.ZipFile, place: Place) -> None:
        self._archive = archive
        self._parts = {part.replace("\\", "/").lower(): part for part in archive.namelist()}
        if "xl/workbook.xml" not in self:
            raise InputError(
                "this is a zip archive or a document, not an xlsx workbook",
                "Unpack it and give the table inside, or save it as .xlsx.",
                place,
            )
        packed = sum(member.compress_size for member in archive.infolist())
        unpacked = sum(member.file_size for member in archive.infolist())
        limit = min(limits.UNPACKED_BYTES, max(limits.SMALL_BYTES, packed * limits.UNPACKING_RATIO))
        limits.check_bytes(unpacked, limit, "the workbook, unpacked,", place, AS_CSV)
        # zipfile stops at a member's stated size, so a false size fails its checksum here.
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"bad checksum for {damaged}")

    def __contains__(self, part: str) -> bool:
        return part.lower() in self._parts

    def scan(
        self,
        part: str,
        on_start: Callable[[str, Attributes], None],
        on_text: Callable[[str], None] | None = None,
    ) -> None:
        """Stream a part's start tags and text."""
        parser = expat.ParserCreate()
        parser.StartElementHandler = on_start
        parser.CharacterDataHandler = on_text
        parser.StartDoctypeDeclHandler = _refuse_doctype
        with self._archive.open(self._parts[part.lower()]) as stream:
            while chunk := stream.read(limits.MIB):
                parser.Parse(chunk)
        parser.Parse(b"", True)

    def elements(self, part: str) -> list[tuple[str, Attributes]]:
        """The start tags of a small part, which may be absent."""
        found: list[tuple[str, Attributes]] = []
        if part in self:
            self.scan(part, lambda tag, attributes: found.append((local(tag), attributes)))
        return found


@functools.lru_cache(maxsize=256)
def local(name: str) -> str:
    """An XML name without its namespace's prefix."""
    return name.rpartition(":")[2]


def _refuse_doctype(*_: object) -> None:
    raise ValueError("a part of it declares XML entities")
