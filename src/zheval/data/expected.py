"""What a downloaded file must be before it is trusted."""

from dataclasses import dataclass
from pathlib import Path

from zheval.core.errors import InputError
from zheval.data.archives import is_archive, members
from zheval.data.contents import checksum, content_digest, json_digest
from zheval.data.tables.limits import FILE_BYTES


@dataclass(frozen=True, slots=True)
class Expected:
    """What a file must be. With no checksum, it need only be whole and of its name's format."""

    sha256: str | None = None
    content: str | None = None
    """A `content_digest`, which admits the same JSON values saved in another way."""
    max_bytes: int = FILE_BYTES

    def is_met_by(self, file: Path) -> bool:
        if not file.is_file():
            return False
        if self.sha256 is None:
            return _malformed(file) is None
        return checksum(file) == self.sha256 or (
            self.content is not None and content_digest(file) == self.content
        )

    def fault(self, file: Path) -> str:
        """What is wrong with a file that does not meet this, in the most telling words."""
        return _malformed(file) or f"its SHA-256 checksum is {checksum(file)}, not {self.sha256}"


def _malformed(file: Path) -> str | None:
    """Why a download cannot be the kind of file that its name says, if it cannot."""
    with file.open("rb") as stream:
        start = stream.read(512)
    if not start:
        return "the server sent an empty file"
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype", b"<html", b"<head")):
        return "the server sent a web page, not the file"
    if file.suffix in (".json", ".jsonl") and json_digest(file) is None:
        return "what the server sent is not JSON"
    if is_archive(file.name):
        try:
            for member in members(file).values():
                member.read_bytes()  # This checks the member's CRC.
        except InputError as error:
            return error.cause
    return None
