"""Models behind an OpenAI-compatible HTTP API."""

from zheval.models.api.backend import ApiBackend
from zheval.models.api.presets import PRESETS

__all__ = ["PRESETS", "ApiBackend"]
