"""A cache of each run's spread (see `runner.spread`), which its records can always give again."""

from zheval.store.database import Database


class Spreads:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, run: int, stamp: str) -> bytes | None:
        row = self._database.row(
            "SELECT blocks FROM spreads WHERE run = ? AND stamp = ?", (run, stamp)
        )
        return bytes(row[0]) if row else None

    def put(self, run: int, stamp: str, blocks: bytes) -> None:
        self._database.execute(
            "INSERT OR REPLACE INTO spreads VALUES (?, ?, ?)", (run, stamp, blocks)
        )
