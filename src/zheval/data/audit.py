"""Comparing a whole copy of a benchmark with its pinned release."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct

from zheval.core.errors import InputError
from zheval.core.paths import user_path
from zheval.data import exams
from zheval.data.contents import content_digest, json_digest
from zheval.data.fetch import cached, cached_folder
from zheval.data.folders import Folder
from zheval.data.releases import PinnedFile, Release
from zheval.data.sources import NoDataError, search

State = Literal["same", "differs", "unreadable", "missing", "unverified"]


class Finding(Struct, frozen=True):
    part: str
    """A file's name, or an exam's `split/subject`."""
    state: State
    error: str | None = None


class Audit(Struct, frozen=True):
    name: str
    path: str | None
    """None where there is no copy."""
    ok: bool
    findings: list[Finding]


def audit(release: Release, given: Path | None) -> Audit:
    """Check the copy in `given`, or else the cache's. Nothing is downloaded.

    The cache is filled as runs need it, so only a user's own copy fails by being incomplete.
    """
    root = user_path(given) if given else cached(release) or cached_folder(release)
    if given is None and not root.exists():
        return Audit(release.name, None, False, [])
    try:
        folder = search(release, root)
    except NoDataError:
        return Audit(release.name, None, False, [])
    except InputError as error:
        if not root.exists():
            raise
        return Audit(release.name, str(root), False, [Finding(root.name, "unreadable", str(error))])
    findings = [_finding(part, compare) for part, compare in _parts(release, folder)]
    if all(found.state == "missing" for found in findings):
        return Audit(release.name, None, False, [])
    optional = {file.name for file in release.files if file.expected.sha256 is None}
    ok = not any(
        found.state in ("differs", "unreadable")
        or (found.state == "missing" and given is not None and found.part not in optional)
        for found in findings
    )
    return Audit(release.name, str(folder), ok, findings)


def _finding(part: str, compare: Callable[[], State]) -> Finding:
    try:
        return Finding(part, compare())
    except InputError as error:
        return Finding(part, "unreadable", str(error))


def _parts(release: Release, folder: Folder) -> Iterator[tuple[str, Callable[[], State]]]:
    if release.name not in exams.SPLITS:
        for file in release.files:
            yield file.name, partial(_compare_file, folder, file)
        return
    for split in exams.SPLITS[release.name]:
        present = exams.available(folder, release.name, split)
        for subject in exams.subjects(release.name):
            compare = partial(_compare_subject, folder, release.name, split, subject)
            yield f"{split}/{subject}", compare if subject in present else lambda: "missing"


def _compare_subject(folder: Folder, name: str, split: str, subject: str) -> State:
    items = exams.read_subject(folder, name, split, subject, lambda _: None)
    return "same" if exams.is_pinned(name, split, subject, items) else "differs"


def _compare_file(folder: Folder, pinned: PinnedFile) -> State:
    file = folder.find(pinned.name)
    if file is None:
        return "missing"
    if pinned.expected.content is None:
        return "unverified" if json_digest(file) else "unreadable"
    return "same" if content_digest(file) == pinned.expected.content else "differs"
