"""Whether a reply matches a reference, by HELM's rules. Each keeps that rule's blind spots."""

import re
import string

_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_EXPRESSION = re.compile(r"[-+*/%.()\d]+")


def exact_match(reply: str, reference: str) -> float:
    return float(bool(reply) and reply.strip() == reference.strip())


def prefix_exact_match(reply: str, reference: str) -> float:
    return float(bool(reply) and reply.strip().startswith(reference.strip()))


def quasi_exact_match(reply: str, reference: str) -> float:
    return float(bool(reply) and _loose(reply) == _loose(reference))


def quasi_prefix_exact_match(reply: str, reference: str) -> float:
    return float(bool(reply) and _loose(reply).startswith(_loose(reference)))


def math_result_match(reply: str, reference: str) -> float:
    """An exact match of the reply's last run of digits and operators. Nothing is evaluated."""
    runs = _EXPRESSION.findall(reply)
    return exact_match(runs[-1].lstrip(")") if runs else reply, reference)


def top1_match(reply: str, reference: str) -> float:
    """Whether any character of the reference is among the reply's first five."""
    return float(not set(reference).isdisjoint(reply[:5]))


def _loose(text: str) -> str:
    return " ".join(_ARTICLE.sub(" ", text.lower().translate(_ASCII_PUNCTUATION)).split())
