"""Errors that have an HTTP status of their own."""

from zheval.core.errors import InputError


class HttpError(InputError):
    def __init__(self, status: int, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.status = status
