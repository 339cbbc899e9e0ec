"""The folder of drafts, where work that has no file of its own is kept."""

import re
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tileviz.design import Design
from tileviz.widgets.storage.notes import notes_path

DRAFTS = "tileviz-drafts"
SUFFIX = ".tileviz.json"

# A draft is deleted only when it is beyond both of these.
MOST_KEPT = 50
DAYS_KEPT = 30

_NAME = re.compile(r"(\w*)(?:\.(\w*))?\.\d{4}-\d\d-\d\d-\d{4}\.[0-9a-f]{6}" + re.escape(SUFFIX))


class Draft(NamedTuple):
    time: float
    path: Path
    stem: str  # of the design that its Studio began with
    title: str  # of the design that it holds

    @property
    def saved(self) -> str:
        return time.strftime("%d %b, %H:%M:%S", time.localtime(self.time)).lstrip("0")


def file_stem(design: Design) -> str:
    return re.sub(r"\W+", "_", design.name)[:40]


def new_draft(folder: Path, stem: str, design: Design) -> Path:
    names = ".".join(dict.fromkeys([stem, file_stem(design)]))
    return folder / f"{names}.{time.strftime('%Y-%m-%d-%H%M')}.{secrets.token_hex(3)}{SUFFIX}"


def drafts_in(folder: Path) -> list[Draft]:
    """The newest first. A file that someone has renamed is theirs, and no longer a draft."""
    found = []
    for path in folder.glob(f"*{SUFFIX}"):
        if name := _NAME.fullmatch(path.name):
            with suppress(FileNotFoundError):  # another kernel has just pruned it
                found.append(Draft(path.lstat().st_mtime, path, name[1], name[2] or name[1]))
    return sorted(found, reverse=True)


def prune(folder: Path) -> None:
    expiry = time.time() - DAYS_KEPT * 24 * 3600
    for draft in drafts_in(folder)[MOST_KEPT:]:
        if draft.time < expiry:
            with suppress(OSError):  # it may be someone else's, in a shared folder
                draft.path.unlink()
                notes_path(draft.path).unlink(missing_ok=True)
