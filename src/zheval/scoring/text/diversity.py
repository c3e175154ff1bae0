"""How varied a text is."""

import math
from collections import Counter


def character_entropy(text: str) -> float:
    """The Shannon entropy of a text's characters, in bits."""
    return sum(n * math.log2(len(text) / n) for n in Counter(text).values()) / max(1, len(text))
