"""Where downloaded files are kept."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """`ZHEVAL_CACHE`, or else the system's cache folder for this user. It may not exist yet."""
    chosen = os.environ.get("ZHEVAL_CACHE")
    if chosen:
        return Path(chosen).expanduser()
    return platformdirs.user_cache_path("zheval", appauthor=False)
