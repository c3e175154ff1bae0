"""Where downloaded files are kept."""

import os
from pathlib import Path

import platformdirs

from zheval.core.paths import user_path


def cache_folder() -> Path:
    """`ZHEVAL_CACHE`, or else the system's cache folder for this user. It may not exist yet."""
    chosen = os.environ.get("ZHEVAL_CACHE")
    if chosen:
        return user_path(chosen)
    return platformdirs.user_cache_path("zheval", appauthor=False)
