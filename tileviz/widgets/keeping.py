"""Keeps drawn work on disk: in the user's file if there is one, and otherwise in a draft."""

import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tileviz.design import Design, load, save
from tileviz.design.files import PathLike
from tileviz.findings import refusal

DRAFTS = "tileviz-drafts"
SUFFIX = ".tileviz.json"
_MOST_DRAFTS_LISTED = 8


class Banner(Struct):
    kind: Literal["draft", "conflict", "note", "failure"]
    text: str
    draft: str | None = None


class Keeper:
    """No two Studios share a draft, and the user's file is written only if it is as last seen."""

    def __init__(self, path: PathLike | None) -> None:
        self.path = None if path is None else Path(path).resolve()
        self.banner: Banner | None = None
        self.saved_in: Path | None = None
        self._folder = Path.cwd() / DRAFTS
        self._draft: Path | None = None
        self._seen: bytes | None = None
        self._stem = ""  # drafts are named for the design that the Studio began with
        self._is_work = True  # the file holds edits, not just an example or an assigned design
        if self.path and not self.path.parent.is_dir():
            raise refusal(f"There is no folder '{self.path.parent}'. Make it, or change the path.")

    def start(self, given: Design | None) -> Design:
        """The file wins over the given design, because it holds the edits since."""
        design = given or Design()
        self._stem = file_stem(design)
        if self.path and self.path.exists():
            design = self.reload()
            if given and given != design:
                text = f"This is {self.path.name}, which differs from the design in the cell."
                self.banner = Banner("note", text)
        elif not self.path:
            for name, saved in self.drafts().items():
                if name.startswith(f"{self._stem}."):
                    self.banner = Banner("draft", f"A drawing from {saved} is in {DRAFTS}.", name)
                    break
        return design

    def reload(self) -> Design:
        if self.path is None:
            raise refusal("This Studio has no file. Give it one with tv.Studio(path=...).")
        with _explained(f"{self.path.name} cannot be read"):
            seen, design = self.path.read_bytes(), load(self.path)
        self._seen, self.saved_in, self.banner = seen, self.path, None
        self._is_work = True
        return design

    def keep(self, design: Design, *, overwrite: bool = False) -> None:
        self.banner, self.saved_in, self._is_work = None, None, True
        try:
            if self.path and (overwrite or self._on_disk() in (self._seen, None)):
                save(design, self.path)
                self._seen, self.saved_in, self._draft = self._on_disk(), self.path, None
                return
            self.saved_in = self._write_draft(design)
        except OSError as problem:
            text = f"This is not saved: {problem.strerror}. Use File, Download to keep it."
            self.banner = Banner("failure", text)
            return
        if self.path:
            text = f"{self.path.name} has changed on disk, so your edits are kept in {DRAFTS}."
            self.banner = Banner("conflict", text)

    def switch(self, old: Design, new: Design) -> None:
        """Another design takes the place of this one, which stays behind as a draft."""
        if self.path and self._is_work and old.elements:
            with _explained(f"This would replace {self.path.name}, and no draft of it can be kept"):
                self._write_draft(old)
        self._draft = self.banner = self.saved_in = None
        if self.path:
            self.keep(new)
        self._is_work = False

    def drafts(self) -> dict[str, str]:
        """When each was last saved, the newest first."""
        files = (file for file in self._folder.glob(f"*{SUFFIX}") if file != self._draft)
        newest = sorted(((file.lstat().st_mtime, file.name) for file in files), reverse=True)
        return {
            name: time.strftime("%d %b, %H:%M:%S", time.localtime(saved)).lstrip("0")
            for saved, name in newest[:_MOST_DRAFTS_LISTED]
        }

    def restore(self, draft: str) -> Design:
        if draft not in self.drafts():
            raise refusal(f"There is no draft '{draft}' in {DRAFTS}.")
        return load(self._folder / draft)

    def _on_disk(self) -> bytes | None:
        return self.path.read_bytes() if self.path and self.path.exists() else None

    def _write_draft(self, design: Design) -> Path:
        when = time.strftime("%Y-%m-%d-%H%M")
        name = f"{self._stem}.{when}.{secrets.token_hex(3)}{SUFFIX}"
        self._draft = self._draft or self._folder / name
        self._folder.mkdir(exist_ok=True)
        save(design, self._draft)
        return self._draft


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as problem:
        raise refusal(f"{what}: {problem.strerror} ({problem.filename}).") from None


def file_stem(design: Design) -> str:
    return re.sub(r"\W+", "_", design.name)[:40]
