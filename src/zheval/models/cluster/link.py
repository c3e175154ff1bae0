"""The messages between a backend and its foreman, on a socket pair that only those two hold."""

import asyncio
import pickle
import socket
from dataclasses import dataclass
from typing import Any, Self

Ticket = tuple[int, int]
"""A request's batch, and its position in that batch."""

_LENGTH_BYTES = 8


@dataclass(frozen=True)
class Notice:
    sentence: str
    lasting: bool
    """Whether it bears on the results, and so stays with the run as a warning."""


class Link:
    """The backend sends a `Recipe`, and then requests by ticket. The foreman sends replies by
    ticket, a `Notice`, or the `ZhevalError` that ends the work.
    """

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def over(cls, end: socket.socket) -> Self:
        return cls(*await asyncio.open_connection(sock=end, limit=1 << 20))

    def send(self, message: object) -> None:
        """Never waits: the window of items in flight bounds what can pile up."""
        if not self._writer.is_closing():
            data = pickle.dumps(message)
            self._writer.write(len(data).to_bytes(_LENGTH_BYTES) + data)

    async def receive(self) -> Any:
        """The next message; None once the other side has closed or died."""
        try:
            length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            return pickle.loads(await self._reader.readexactly(length))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None

    def close(self) -> None:
        self._writer.transport.abort()
