"""Finding a text file's encoding, by proof where there is one and else by strong evidence.

A general detector always has a best guess. Here a wrong guess would change a score unnoticed, so
the whole file must decode, and GB18030, which accepts almost any bytes, must also yield Chinese.
"""

import codecs
import re
from collections.abc import Iterator
from typing import IO

from zheval.core.errors import InputError, Place

_CHUNK = 2**20
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # It starts with UTF-16's mark, so it comes first.
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    "\ufeff".encode("gb18030"): "gb18030",
}
_RESAVE = 'Save it again from its source as UTF-8 (in Excel, "CSV UTF-8" or .xlsx).'
_ASCII = bytes(range(128))
# Three or more Chinese characters in UTF-8, with only ASCII around them. GBK text does not do that.
_UTF8_WORDS = re.compile(
    rb"[\x00-\x7f](?:[\xe2-\xe9\xef][\x80-\xbf]{2}){3,}+(?![\x80-\xff])",
)
_GB18030_CHARACTER = re.compile(
    # GB2312's punctuation and its 3,755 most used characters; then any other two bytes.
    rb"([\xa1-\xa3\xb0-\xd7][\xa1-\xfe])|([\x81-\xfe][\x40-\xfe])|[\x81-\xfe][0-9].[0-9]",
    re.DOTALL,
)
_LEAST_COMMON_SHARE = 0.4
"""Chinese in GBK lies above this, in traditional characters too; Big5 or Latin-1 lies below."""


def find_encoding(stream: IO[bytes], name: str) -> tuple[str, int]:
    """The codec that decodes all of `stream`, and the length of its byte-order mark."""
    start = stream.read(4096)
    mark = next((mark for mark in _MARKS if start.startswith(mark)), b"")
    declared = _MARKS.get(mark) or _unmarked_utf16(start)
    codec = declared or "utf-8"
    fault = _first_fault(stream, codec)
    if fault is not None and not declared:
        sample = _sample(stream, fault)
        if not _is_mostly_utf8(sample):
            if not _is_chinese_gb18030(sample):
                place = Place(name, _line_at(stream, fault, codec))
                raise InputError("the text is not UTF-8, GBK or UTF-16", _RESAVE, place)
            _refuse_utf8_parts(stream, name, fault)
            codec = "gb18030"
            fault = _first_fault(stream, codec)
    if fault is not None:
        raise InputError(
            f"the file is {codec.upper()} text, but byte {fault + 1:,} is not: it is damaged, "
            "cut short or partly in another encoding",
            _RESAVE,
            Place(name, _line_at(stream, fault, codec)),
        )
    return codec, len(mark)


def _chunks(stream: IO[bytes]) -> Iterator[bytes]:
    stream.seek(0)
    while chunk := stream.read(_CHUNK):
        yield chunk


def _unmarked_utf16(start: bytes) -> str | None:
    """Separators and line ends in UTF-16 put zero bytes on one side of each pair."""
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) < max(4, len(start) // 200) or b"\0\0\0\0" in start:
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _first_fault(stream: IO[bytes], codec: str) -> int | None:
    """The offset of the first byte that is not text in `codec`. No text holds a zero character."""
    decoder = codecs.getincrementaldecoder(codec)()
    end = 0
    try:
        for chunk in _chunks(stream):
            start = end - len(decoder.getstate()[0])
            end += len(chunk)
            text = decoder.decode(chunk)
            if "\0" in text:
                return start + len(text.partition("\0")[0].encode(codec))
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return end - len(error.object) + error.start
    return None


def _sample(stream: IO[bytes], offset: int) -> bytes:
    """Whole lines from before `offset` to after it."""
    start = max(0, offset - 2**15)
    stream.seek(start)
    sample = stream.read(2**16)
    return sample[sample.find(b"\n", 0, offset - start) + 1 :] if start else sample


def _is_mostly_utf8(sample: bytes) -> bool:
    """Whether long UTF-8 sequences hold most non-ASCII bytes. Short ones arise in GBK by chance."""
    text = sample.decode("utf-8", "ignore")
    in_long_sequences = 3 * len(re.findall("[\u2000-\U0010ffff]", text))
    return 5 * in_long_sequences >= 3 * len(sample.translate(None, _ASCII))


def _is_chinese_gb18030(sample: bytes) -> bool:
    characters = _GB18030_CHARACTER.findall(sample)
    common = sum(1 for usual, _ in characters if usual)
    rare = sum(1 for _, other in characters if other)
    return bool(characters) and common >= _LEAST_COMMON_SHARE * (common + rare)


def _refuse_utf8_parts(stream: IO[bytes], name: str, fault: int) -> None:
    """Rows in UTF-8 that were joined to a GBK file would decode, as nonsense."""
    stream.seek(0)
    offset = 0
    while chunk := stream.read(_CHUNK) + stream.readline(_CHUNK):
        if found := _UTF8_WORDS.search(b"\n" + chunk):
            line = _line_at(stream, offset + found.start(), "utf-8")
            raise InputError(
                f"the file mixes encodings: this line is UTF-8, and line "
                f"{_line_at(stream, fault, 'utf-8')} is GBK",
                "Save each part as UTF-8 before joining them.",
                Place(name, line),
            )
        offset += len(chunk)


def _line_at(stream: IO[bytes], offset: int, codec: str) -> int:
    decoder = codecs.getincrementaldecoder(codec)("replace")
    feeds = returns = 0
    for chunk in _chunks(stream):
        text = decoder.decode(chunk[:offset])
        feeds += text.count("\n")
        returns += text.count("\r")
        offset -= len(chunk)
        if offset <= 0:
            break
    return 1 + (feeds or returns)
