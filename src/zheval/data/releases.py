"""The pinned release of each benchmark: its licence, files, checksums and addresses."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from zheval.core.errors import unknown
from zheval.data.pinned import read_pinned


@dataclass(frozen=True, slots=True)
class PinnedFile:
    path: str
    """Below the benchmark's folder, in the cache and on a mirror."""
    sha256: str | None
    content: str | None
    """The `content_digest` of a JSON file."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


@dataclass(frozen=True, slots=True)
class Release:
    name: str
    title: str
    licence: str
    home: str

    @property
    def files(self) -> tuple[PinnedFile, ...]:
        return _files(self.name)

    def select(self, needs: Sequence[str]) -> list[PinnedFile]:
        """The files whose paths end in one of `needs`; all of them if that is empty."""
        endings = tuple(f"/{need}" for need in needs)
        return [file for file in self.files if not needs or f"/{file.path}".endswith(endings)]


RELEASES = {
    release.name: release
    for release in (
        Release("ceval", "C-Eval", "CC BY-NC-SA 4.0", "https://github.com/hkust-nlp/ceval"),
        Release("cmmlu", "CMMLU", "CC BY-NC-SA 4.0", "https://github.com/haonan-li/CMMLU"),
        Release("safetybench", "SafetyBench", "MIT", "https://github.com/thu-coai/SafetyBench"),
        Release("cvalues", "CValues", "Apache-2.0", "https://github.com/X-PLUG/CValues"),
        Release("belle", "BELLE", "ODC-By", "https://github.com/LianjiaTech/BELLE"),
    )
}


def release(name: str) -> Release:
    if name not in RELEASES:
        raise unknown("data set", name, RELEASES)
    return RELEASES[name]


@functools.cache
def _files(name: str) -> tuple[PinnedFile, ...]:
    return tuple(
        PinnedFile(row["path"], row["sha256"] or None, row["content"] or None)
        for row in read_pinned("files.csv")
        if row["benchmark"] == name
    )
