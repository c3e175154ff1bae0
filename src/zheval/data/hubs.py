"""The hosts that data comes from: which to try, and how to get one file from each."""

import contextlib
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from zheval.core.errors import require, unknown
from zheval.data.download import download, failure, obtain
from zheval.data.releases import HUBS, Hub, PinnedFile, Release, Source

GITHUB = "https://raw.githubusercontent.com"
HUGGING_FACE = "https://huggingface.co"


@dataclass(frozen=True, slots=True)
class Host:
    source: Source
    get: Callable[[PinnedFile, Path], None]
    is_mirror: bool = False


def hosts(release: Release, hub: str | None = None) -> list[Host]:
    """The mirror alone, if there is one. Otherwise the hubs, with the chosen one first."""
    hub = hub or os.environ.get("ZHEVAL_HUB")
    if hub and hub not in HUBS:
        raise unknown("hub", hub, HUBS)
    if mirror := mirror_address():
        source = Source(release.name, "")
        return [Host(source, partial(_from_web, f"{mirror}/{release.name}", source), True)]
    first = hub or ("huggingface" if _address("HF_ENDPOINT") else None)
    return [
        _host(name, release.sources[name])
        for name in sorted(release.sources, key=lambda name: name != first)
        if name != "modelscope" or name == hub
    ]


def mirror_address() -> str:
    return _address("ZHEVAL_MIRROR")


def _address(variable: str) -> str:
    return os.environ.get(variable, "").strip().rstrip("/")


def _host(hub: Hub, source: Source) -> Host:
    if hub == "modelscope":
        return Host(source, partial(_from_modelscope, source))
    if hub == "github":
        base = f"{GITHUB}/{source.repository}/{source.revision}"
    else:
        endpoint = _address("HF_ENDPOINT") or HUGGING_FACE
        base = f"{endpoint}/datasets/{source.repository}/resolve/{source.revision}"
    return Host(source, partial(_from_web, base, source))


def _from_web(base: str, source: Source, file: PinnedFile, target: Path) -> None:
    download(f"{base}/{source.path(file)}", target, file.expected)


def _from_modelscope(source: Source, file: PinnedFile, target: Path) -> None:
    """Fetch one raw file. The client's dataset loader is never used: it runs downloaded code."""
    client = require("modelscope.hub.file_download", "modelscope")
    origin = f"{source.path(file)} in ModelScope's {source.repository}"

    def write(draft: Path) -> None:
        try:
            with contextlib.redirect_stdout(sys.stderr):  # Standard output is for results.
                fetched = client.dataset_file_download(
                    source.repository,
                    source.path(file),
                    revision=source.revision,
                    local_dir=str(draft.parent),
                )
        except Exception as error:  # The client's errors have no common base.
            raise failure(origin, str(error).strip().partition("\n")[0]) from error
        Path(fetched).replace(draft)

    obtain(origin, target, file.expected, write)
