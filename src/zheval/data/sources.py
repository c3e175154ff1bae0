"""Where a benchmark's data is: in the user's own copy, or else in the cache."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from zheval.core.errors import InputError, Place
from zheval.data import exams
from zheval.data.archives import is_archive
from zheval.data.contents import content_digest
from zheval.data.folders import Folder
from zheval.data.releases import Release, release
from zheval.data.tables import File


def locate(
    name: str, given: Path | None, notice: Callable[[str], None], needs: Sequence[str] = ()
) -> Folder:
    """A benchmark's files. `given` is `--data`, and with it nothing is downloaded."""
    pinned = release(name)
    if given is None:
        raise InputError(f"no copy of {pinned.title} was given", "Name one with --data.")
    return _search(pinned, given.expanduser())


def check(name: str, file: File, notice: Callable[[str], None]) -> None:
    """Give a notice if a JSON file's values are not those of the pinned release."""
    pinned = release(name)
    namesakes = [known for known in pinned.files if known.name == file.name.casefold()]
    if any(known.content is None for known in namesakes):
        return
    if content_digest(file) not in {known.content for known in namesakes or pinned.files}:
        notice(
            f"{file} differs from the pinned release of {pinned.title}, so its scores are not "
            "comparable with published ones. The signature has its own fingerprint."
        )


def _search(pinned: Release, given: Path) -> Folder:
    remedy = (
        f"Give --data a copy of {pinned.title} ({pinned.home}) that has it, "
        "or leave --data and ZHEVAL_DATA out to have it downloaded."
    )
    for folder in _candidates(pinned.name, given, remedy):
        if folder.single or _holds(folder, pinned):
            return folder
    raise InputError(f"it has none of {pinned.title}'s files", remedy, Place(str(given)))


def _candidates(name: str, given: Path, remedy: str) -> Iterator[Folder]:
    """Where to look, in order: a folder of that name, else `given`; then archives of that name."""
    own = [path for path in given.glob("*/") if _plain(path.name) == name]
    folder = Folder(own[0] if len(own) == 1 else given, remedy)
    yield folder
    if folder.root.is_dir():
        for path in folder.paths():
            if is_archive(path) and name in _plain(path):
                yield Folder(folder.root / path, remedy)


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.casefold())


def _holds(folder: Folder, pinned: Release) -> bool:
    if pinned.name in exams.SPLITS:
        return any(exams.available(folder, pinned.name, s) for s in exams.SPLITS[pinned.name])
    return folder.has(*(file.name for file in pinned.files))
