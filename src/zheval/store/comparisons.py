"""A cache of the latest comparisons, which the runs' records can always give again."""

from zheval.store.database import Database

_MOST_KEPT = 200


class Comparisons:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, stamp: bytes) -> bytes | None:
        row = self._database.row("SELECT found FROM comparisons WHERE stamp = ?", (stamp,))
        return bytes(row[0]) if row else None

    def put(self, first: int, second: int, stamp: bytes, found: bytes) -> None:
        """It goes when either run is deleted."""
        with self._database.transaction():
            added = self._database.execute(
                "INSERT OR REPLACE INTO comparisons VALUES (?, ?, ?, ?)",
                (stamp, first, second, found),
            )
            oldest = (added.lastrowid or 0) - _MOST_KEPT
            self._database.execute("DELETE FROM comparisons WHERE rowid <= ?", (oldest,))
