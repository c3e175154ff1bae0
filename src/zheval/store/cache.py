"""The reply cache: each reply under a hash of the model's identity and the request."""

import time

import msgspec

from zheval.core.requests import Reply
from zheval.store.database import Database, as_json

_decode = msgspec.json.Decoder(Reply).decode


class ReplyCache:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: bytes, since: float = 0) -> Reply | None:
        """The stored reply, unless it was made before `since`."""
        row = self._database.row(
            "SELECT reply FROM replies WHERE key = ? AND time >= ?", (key, since)
        )
        return _decode(row[0]) if row else None

    def put(self, key: bytes, reply: Reply) -> None:
        """Store a reply at the next `flush`."""
        self._database.defer(
            "INSERT OR REPLACE INTO replies VALUES (?, ?, ?)",
            (key, time.time(), as_json(reply)),
        )

    def flush(self) -> None:
        self._database.flush()

    def size(self) -> tuple[int, int]:
        """How many replies there are, and about how many bytes they take."""
        sql = "SELECT count(*), total(length(key) + length(CAST(reply AS BLOB))) FROM replies"
        count, size = self._database.row(sql)
        return count, int(size)

    def prune(self, before: float) -> int:
        """Forget the replies that were made before a time, and count them. Runs keep their own."""
        return self._database.execute("DELETE FROM replies WHERE time < ?", (before,)).rowcount
