"""Reducing text to its letters and digits, in one width, case and script.

Text is held as UTF-16 code units, so that one table folds it and four characters make one 64-bit
number. Characters beyond that range are dropped from items and corpus alike.
"""

import unicodedata
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Units = NDArray[np.uint16]

GRAM = 4

# Text copied from a PDF has radicals in place of characters. NFKC mends all but these.
_RADICALS = str.maketrans(
    "⺠⻁⻄⻅⻆⻉⻋⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻬⻮⻰⻳",
    "民虎西见角贝车长门青韦页风飞食马骨鬼鱼鸟卤麦黄齐齿龙龟",
)


def to_units(text: str) -> Units:
    return np.frombuffer(text.encode("utf-16-le", "surrogatepass"), "<u2")


def to_text(units: Units) -> str:
    return units.tobytes().decode("utf-16-le", "replace")


def fold(units: Units) -> Units:
    """Each character's plain form, or 0 for one that is no letter or digit."""
    return _table().take(units)


def folded(text: str) -> str:
    codes = fold(to_units(text))
    return to_text(codes[codes != 0])


def gram_numbers(codes: Units) -> NDArray[np.uint64]:
    """The gram at each position as a number. These overlap in memory, and nothing is copied."""
    return np.ndarray((max(len(codes) - GRAM + 1, 0),), "<u8", codes, strides=(codes.itemsize,))


@cache
def _simplified() -> dict[str, str]:
    """Mainland forms of traditional, Taiwan and Hong Kong characters; empty without OpenCC."""
    try:
        from opencc import OpenCC
    except ModuleNotFoundError:
        return {}
    characters = [chr(code) for code in range(0x3400, 0xA000)]
    text = "\n".join(characters)
    # Twice, since a result can be a variant itself: 麼 gives 么, which Taiwan writes for 幺.
    for converter in [OpenCC("hk2s"), OpenCC("tw2s")] * 2:
        text = converter.convert(text)
    return dict(zip(characters, text.split("\n"), strict=True))


def folds_script() -> bool:
    return bool(_simplified())


@cache
def _table() -> Units:
    simplified = _simplified()

    def plain(character: str) -> int:
        # Decomposing drops accents, but would reduce a Korean syllable to its first sound.
        form: Literal["NFKC", "NFKD"] = "NFKC" if "가" <= character <= "힣" else "NFKD"
        forms = unicodedata.normalize(form, character).translate(_RADICALS).casefold()
        first = next(filter(str.isalnum, forms), "\0")
        candidates = (simplified.get(first, first), first, character)
        return next(ord(c) for c in candidates if len(c) == 1 and ord(c) < 2**16)

    return np.array([plain(chr(code)) for code in range(2**16)], "<u2")
