"""Errors that name their place, cause and remedy, for each front door to present its own way."""

import difflib
import importlib
from collections.abc import Iterable
from dataclasses import dataclass
from types import ModuleType


@dataclass(frozen=True, slots=True)
class Place:
    """Where in a user's input something is. Rows count from 1, as editors show them."""

    file: str
    row: int | None = None
    column: str | None = None

    def __str__(self) -> str:
        row = f", row {self.row}" if self.row is not None else ""
        column = f", column {self.column}" if self.column is not None else ""
        return f"{self.file}{row}{column}"


class ZhevalError(Exception):
    """A fault that the user can act on. `cause` is a clause, and `remedy` a whole sentence."""

    def __init__(self, cause: str, remedy: str = "", place: Place | None = None) -> None:
        super().__init__(cause, remedy, place)
        self.cause = cause
        self.remedy = remedy
        self.place = place

    def __str__(self) -> str:
        where = f"{self.place}: " if self.place else ""
        return f"{where}{self.cause.rstrip('.')}. {self.remedy}".rstrip()


class InputError(ZhevalError):
    """Bad usage or bad input. The same command would fail again."""


class StopError(ZhevalError):
    """The work cannot go on now (no money, a bad key, a full disk), but it can be resumed."""


def unknown(kind: str, name: str, known: Iterable[str], place: Place | None = None) -> InputError:
    """The error for a name that is none of `known`, with the nearest one suggested."""
    names = list(known)
    by_folded = {known_name.casefold(): known_name for known_name in names}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.6)
    hint = f"Did you mean {by_folded[nearest[0]]!r}? " if nearest else ""
    shown = ", ".join(names[:24]) + (f" and {len(names) - 24} more" if len(names) > 24 else "")
    choices = f"Choose from: {shown}." if names else "There is none to choose from."
    return InputError(f"unknown {kind} {name!r}", hint + choices, place)


def require(module: str, extra: str) -> ModuleType:
    """Import a module that needs one of zheval's extras, or say how to install that extra."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").startswith("zheval"):
            raise
        raise InputError(
            f"this needs the package {error.name!r}, which is not installed",
            f'In zheval\'s checkout, run: pip install ".[{extra}]"',
        ) from error
