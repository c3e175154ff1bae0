"""Content hashes."""

import hashlib

import msgspec

_encode = msgspec.json.Encoder(order="deterministic").encode


def digest(*parts: object) -> bytes:
    """128 bits that stand for JSON-like values, whatever the order of their keys."""
    return hashlib.sha256(_encode(parts)).digest()[:16]


def fingerprint(*parts: object) -> str:
    """Eight hexadecimal digits of `digest`, for people to compare."""
    return digest(*parts).hex()[:8]
