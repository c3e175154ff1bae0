"""Standard streams on which printing never fails: not under GBK, and not after `| head`."""

import errno
import io
import os
import sys
from typing import Any, TextIO


class _Pipe(io.FileIO):
    """Drops what is written once its reader has gone, so a command keeps its own exit status."""

    abandoned = False

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # Windows reports a pipe that has no reader as an invalid argument.
            on_windows = sys.platform == "win32" and error.errno == errno.EINVAL
            if not (isinstance(error, BrokenPipeError) or on_windows):
                raise
            self.abandoned = True
            return len(data)


def prepare_streams() -> None:
    sys.stdout, sys.stderr = _forgiving(sys.stdout), _forgiving(sys.stderr)


def reader_has_gone() -> bool:
    """Whether nobody reads standard output any more, so that a long listing can end."""
    raw = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    return isinstance(raw, _Pipe) and raw.abandoned


def leave_ascii_mode() -> None:
    """Start again in Python's UTF-8 mode if no Chinese argument or path could be named."""
    if sys.getfilesystemencoding() == "ascii" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def _forgiving(stream: TextIO | None) -> TextIO:
    if stream is None:  # Closed by the caller, as with `>&-`.
        return io.TextIOWrapper(io.FileIO(os.devnull, "w"), "utf-8", "backslashreplace")
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    stream.reconfigure(errors="backslashreplace")
    if stream.isatty():
        return stream
    return io.TextIOWrapper(
        io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False)),
        stream.encoding,
        stream.errors,
        line_buffering=stream.line_buffering or stream.write_through,
    )
