"""The lines of an actor's source as they are written, and the cycles not yet on its clock."""

from collections.abc import Iterator
from contextlib import contextmanager


class Listing:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.origins: list[int | None] = []  # the statement behind each line
        self.position = -1  # of the statement being written
        self.owed = 0
        self._level = 0

    def emit(self, *lines: str) -> None:
        self.lines += ["    " * self._level + line for line in lines]
        self.origins += [self.position if self.position >= 0 else None] * len(lines)

    def timed(self, *lines: str) -> None:
        """For lines that read the clock `t`. Until then, cycles add up at compile time."""
        if self.owed:
            self.emit(f"t += {self.owed}")
            self.owed = 0
        self.emit(*lines)

    @contextmanager
    def indented(self, header: str, *, timed: bool = True) -> Iterator[None]:
        write = self.timed if timed else self.emit
        write(header)
        self._level, before = self._level + 1, len(self.lines)
        yield
        write()
        if len(self.lines) == before:
            self.emit("pass")
        self._level -= 1
