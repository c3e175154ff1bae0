"""Addresses within the app. Names and ids go in the query, where any text is safe."""

import re
from urllib.parse import urlencode


def link(path: str, /, **query: object) -> str:
    """Without the parameters that are empty."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def local(address: str) -> str:
    """An address to go back to, which can lead to no other site."""
    return address if re.fullmatch(r"/(?!/)[^\\\s\x00-\x1f]*", address) else "/"
