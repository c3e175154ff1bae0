"""How downloads report their progress, for a front door to draw."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Progress:
    file: Path
    received: int
    size: int | None
    over: bool = False
    """This attempt has ended, well or not."""


@dataclass(frozen=True, slots=True)
class _Watcher:
    show: Callable[[Progress], None]
    tell: Callable[[str], None]


_watchers: list[_Watcher] = []


@contextlib.contextmanager
def watching(show: Callable[[Progress], None], tell: Callable[[str], None]) -> Iterator[None]:
    """While inside, hear of every download in the process, from the thread that makes it.

    Of nested blocks, the innermost alone hears.
    """
    _watchers.append(watcher := _Watcher(show, tell))
    try:
        yield
    finally:
        _watchers.remove(watcher)


def report(progress: Progress) -> None:
    for watcher in _watchers[-1:]:
        watcher.show(progress)


def announce(sentence: str, notice: Callable[[str], None]) -> None:
    """Say something of a download at once. It becomes a notice only if nobody is watching."""
    tell = _watchers[-1].tell if _watchers else notice
    tell(sentence)
