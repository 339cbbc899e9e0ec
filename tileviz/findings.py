"""What tileviz has to say about a design, and where in the user's code it applies."""

import linecache
import os
import sys
from collections.abc import Iterable
from pathlib import PureWindowsPath
from types import FrameType
from typing import Any, Literal

from msgspec import Struct, structs

Severity = Literal["error", "warning"]
Code = Literal[
    "structure",
    "protocol",
    "memory",
    "channels",
    "descriptors",
    "locks",
    "routing",
    "pattern",
    "bounds",
    "deadlock",
    "race",
    "unfinished",
    "undefined",
    "unmodelled",
    "unsupported",
    "limit",
]

_PACKAGE = os.path.dirname(__file__) + os.sep
_COMMAND_LINE = _PACKAGE + "cli" + os.sep
_EXAMPLES = _PACKAGE + "examples" + os.sep


class Remark(Struct, frozen=True, eq=False):
    """A field that is only for people to read. All of a class are equal, so change no design."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __ne__(self, other: object) -> bool:
        return type(other) is not type(self)

    def __hash__(self) -> int:
        return 0


class Source(Remark, frozen=True, array_like=True):
    """A line of the user's code."""

    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        if not self.file:
            return ""
        if cell := _notebook_cell(self.file):
            return f"{cell}, line {self.line}"
        return f"{os.path.basename(self.file)}:{self.line}"

    @property
    def text(self) -> str:
        """The code on that line. A file that only a loaded design names is never opened."""
        known = self.file in _running_files
        return linecache.getline(self.file or "", self.line or 0).strip() if known else ""

    def for_sharing(self) -> "Source":
        """Return this line without its folders, which show where its author keeps things."""
        if not self.file:
            return self
        name = "notebook" if _notebook_cell(self.file) else PureWindowsPath(self.file).name
        return Source(name, self.line)


NOWHERE = Source()
_running_files: set[str] = set()


def _notebook_cell(file: str) -> str | None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    name = shell and shell.compile.format_code_name(file)
    return f"cell {name[1].removeprefix('In')}" if name else None


def running(file: str, line: int) -> Source:
    """Return a line of code that Python is running, and let its text be shown from now on."""
    _running_files.add(file)
    return Source(file, line)


def is_users_file(file: str) -> bool:
    """Return whether a file is outside tileviz. The examples count as the user's."""
    return not file.startswith(_PACKAGE) or file.startswith(_EXAMPLES)


def user_frame(skip: int = 0) -> FrameType | None:
    """Return the innermost frame that is the user's, leaving out `skip` above the caller."""
    frame: FrameType | None = sys._getframe(1 + skip)
    while frame:
        if frame.f_code.co_filename.startswith(_COMMAND_LINE):
            return None
        package = (frame.f_globals.get("__name__") or "").partition(".")[0]
        if is_users_file(frame.f_code.co_filename) and package not in ("numpy", "contextlib"):
            break
        frame = frame.f_back
    return frame


def here(skip: int = 0) -> Source:
    """Return the user's line that is running now."""
    frame = user_frame(1 + skip)
    return running(frame.f_code.co_filename, frame.f_lineno) if frame else NOWHERE


class Note(Struct, frozen=True):
    """One step of a finding's explanation."""

    text: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.text} ({Source(self.file, self.line)})" if self.file else self.text


class FindingFacts(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """The figures and names in a finding's message, as data. Those that do not apply are None."""

    resource: str | None = None  # what ran short, such as "bytes of memory"
    need: int | None = None  # how much of it the design asks for
    limit: int | None = None  # how much of it there is
    tile: tuple[int, int] | None = None
    fifo: str | None = None
    port: str | None = None  # a parameter of a worker's body
    barrier: str | None = None


class Finding(Struct, frozen=True):
    """One error or warning about a design. Programs should test `code`, `kind` and `facts`.

    Args:
        code: The family of the fault, such as "memory" or "deadlock".
        severity: "error" or "warning".
        message: The cause and a remedy, for people. Its wording may change in any release.
        nodes: The names of the tensors, workers, fifos, links and buffers involved.
        file: The user's file that is to blame, if there is one.
        line: The line of that file.
        notes: The steps of a longer explanation.
        kind: The fault within its family, such as "over_limit". It is `code` if none is finer.
        facts: The figures and names in the message.

    Example:
        >>> [finding] = tv.check(tv.examples.pipeline(stages=17))
        >>> finding.kind, finding.facts
        ('over_limit', FindingFacts(resource='cores', need=17, limit=16))
    """

    code: Code
    severity: Severity
    message: str
    nodes: tuple[str, ...] = ()
    file: str | None = None
    line: int | None = None
    notes: tuple[Note, ...] = ()
    kind: str = ""
    facts: FindingFacts = FindingFacts()

    def __post_init__(self) -> None:
        structs.force_setattr(self, "kind", self.kind or self.code)

    def of_kind(self, kind: str, **facts: Any) -> "Finding":
        """Return this finding with a kind and facts.

        Args:
            kind: The fault within its family.
            **facts: Fields of `FindingFacts`.

        Example:
            >>> tv.Finding("structure", "error", "Loose.").of_kind("unconnected", port="x").facts
            FindingFacts(port='x')
        """
        return structs.replace(self, kind=kind, facts=FindingFacts(**facts))

    def over_limit(
        self, resource: str, need: int, limit: int, tile: tuple[int, int] | None = None
    ) -> "Finding":
        """Return this finding as one about a resource that there is too little of.

        Args:
            resource: What ran short.
            need: How much of it the design asks for.
            limit: How much of it there is.
            tile: Where, if it belongs to one tile.

        Example:
            >>> tv.Finding("locks", "error", "Too few.").over_limit("locks", 18, 16).kind
            'over_limit'
        """
        return self.of_kind(
            "over_limit", resource=resource, need=int(need), limit=int(limit), tile=tile
        )

    def __str__(self) -> str:
        place = f"{Source(self.file, self.line)}: " if self.file else ""
        headline = f"{place}{self.severity} [{self.code}]: {self.message}"
        return "\n  - ".join([headline, *map(str, self.notes)])


def error(code: Code, message: str, nodes: Iterable[str] = (), at: Source = NOWHERE) -> Finding:
    return Finding(code, "error", message, tuple(dict.fromkeys(nodes)), at.file, at.line)


def warning(code: Code, message: str, nodes: Iterable[str] = (), at: Source = NOWHERE) -> Finding:
    return Finding(code, "warning", message, tuple(dict.fromkeys(nodes)), at.file, at.line)


def errors(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(finding for finding in findings if finding.severity == "error")


def errors_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.severity != "error")


def blamed(findings: Iterable[Finding]) -> dict[str, Severity]:
    """Return the gravest finding against each part that one names."""
    mildest_first = reversed(errors_first(findings))
    return {node: finding.severity for finding in mildest_first for node in finding.nodes}


class DesignError(Exception):
    """The exception for what cannot be done with a design.

    Args:
        *findings: The reasons, which are kept as `findings`.

    Example:
        >>> try:
        ...     tv.Builder().input("a", 0)
        ... except tv.DesignError as problem:
        ...     problem.findings[0].code
        'structure'
    """

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)
        self.findings = findings

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of a traceback through tileviz."""
        return [f"DesignError: {finding}" for finding in self.findings]


def refusal(message: str, code: Code = "structure", nodes: Iterable[str] = ()) -> DesignError:
    """Return an exception that blames the user's current line, not an example that raises it."""
    return DesignError(error(code, message, nodes, here(skip=2)))


def unsupported(message: str, node: str | None = None, at: Source = NOWHERE) -> DesignError:
    """Return the exception by which a target or a language declines what it cannot express."""
    return DesignError(error("unsupported", message, [node] if node else [], at))


def not_a(subject: object) -> str:
    """Return the end of a message such as "This needs a Design, not a list."."""
    hint = " Call its .build() first." if hasattr(subject, "build") else ""
    return f"not a {type(subject).__name__}.{hint}"


def figure(count: float) -> str:
    return f"{int(count):,}" if count == int(count) else f"{count:,.3f}".rstrip("0")


def plural(count: float, noun: str) -> str:
    ending = "es" if noun.endswith("ch") else "s"
    return f"{figure(count)} {noun}{'' if count == 1 else ending}"


def listed(names: Iterable[str]) -> str:
    quoted = [f"'{name}'" for name in names]
    *others, last = quoted if len(quoted) <= 12 else [*quoted[:10], f"{len(quoted) - 10:,} more"]
    return f"{', '.join(others)} and {last}" if others else last


def capitalised(text: str) -> str:
    """Return text with a capital first letter. Unlike `str.capitalize`, it keeps names intact."""
    return text[0].upper() + text[1:]
