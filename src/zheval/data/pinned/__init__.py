"""Tables of facts about the pinned releases. They hold no question of any benchmark.

`ceval.csv` and `cmmlu.csv` have a row per subject, with a digest of its questions in each split.
`files.csv` has a row per file to download: its SHA-256 and, for JSON, a digest of its values.
"""

import csv
from importlib.resources import files


def read_pinned(table: str) -> list[dict[str, str]]:
    return list(csv.DictReader((files(__name__) / table).read_text("utf-8").splitlines()))
