"""Whether two files say the same, however each was saved."""

import contextlib
import hashlib

import msgspec

from zheval.core.digest import digest
from zheval.core.errors import InputError, Place
from zheval.data.tables import File, read_json, read_json_lines


def content_digest(file: File) -> str:
    """A digest of the values in a JSON or JSON Lines file, and of the bytes of any other file."""
    if file.name.lower().endswith((".json", ".jsonl")):
        # JSON Lines turn up under the name .json, as in BELLE.
        for read in (read_json, lambda file: [value for _, value in read_json_lines(file)]):
            with contextlib.suppress(InputError, ValueError, msgspec.MsgspecError):
                return digest(read(file)).hex()[:16]
    return checksum(file)[:16]


def checksum(file: File) -> str:
    """The SHA-256 of a file's bytes."""
    hashed = hashlib.sha256()
    try:
        with file.open("rb") as stream:
            while block := stream.read(1 << 20):
                hashed.update(block)
    except OSError as error:
        raise InputError(
            f"this file cannot be read ({error.strerror})",
            "Check that it is there, and its permissions.",
            Place(str(file)),
        ) from error
    return hashed.hexdigest()
