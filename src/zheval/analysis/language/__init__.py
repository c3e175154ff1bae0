"""Chinese and English for both front doors. JSON is never translated."""

from zheval.analysis.language.catalogue import CHINESE, ENGLISH, LANGUAGES, Language
from zheval.analysis.language.choice import accepted, current, requested
from zheval.analysis.language.subjects import group_names

__all__ = [
    "CHINESE",
    "ENGLISH",
    "LANGUAGES",
    "Language",
    "accepted",
    "current",
    "group_names",
    "requested",
]
