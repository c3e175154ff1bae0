"""A cell's text, free of what editors and systems add to it."""

import re
import unicodedata

from zheval.core.errors import InputError
from zheval.data.tables import Row

_UNSEEN = "\ufeff\u200b\u2060"
_ACCENTED = re.compile(r"[A-Za-z\u00c0-\u024f][\u0300-\u036f]+")


def tidy(text: str) -> str:
    """With LF line ends, no space around it, no no-break spaces, and accents composed.

    Full Unicode normalisation would also replace variant forms of Chinese characters.
    """
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\xa0", " ").strip().strip(_UNSEEN).strip()
    if unicodedata.is_normalized("NFC", text):
        return text
    return _ACCENTED.sub(lambda found: unicodedata.normalize("NFC", found[0]), text)


def text_of(row: Row, name: str) -> str:
    """The tidy text of a cell that must hold no list or object."""
    text = row[name]
    if not text:
        return text
    if text.startswith(("[", "{")) and row.is_nested(name):
        raise InputError(
            "this is a list or an object, where one text is expected",
            "Give each question a record of its own, with plain text here.",
            row.place(name),
        )
    return tidy(text)
