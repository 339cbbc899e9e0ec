"""Explains a compiler's errors, and tells a feature that tileviz lacks from a kernel's mistake."""

import difflib
import re
from pathlib import Path

from tileviz.findings import Code
from tileviz.iron.native.build import INCLUDE, SOURCE_STRING, without_comments

_ERROR = re.compile(r"^.*?\berror: (.*)", re.MULTILINE)
_PLACE = re.compile(r"^(?:In file included from |\s+from )?(\S.*?):(\d+)[:,]", re.MULTILINE)
_SYSTEM_HEADER = re.compile(r"[/\\](c\+\+|libcxx|usr[/\\]include)[/\\]|unit\d+\.cc$|^<")

# Each of these has g++'s wordings, and then clang's.
_NO_FILE = (r"^(.+): No such file or directory", r"^'(.+)' file not found")
_NOT_IN_API = (
    r"^'(\w+)' is not a member of '(?:aie|tileviz)\b",
    r"^'(\w+)' in (?:namespace )?'(?:\w+ )?(?:aie|tileviz)\b.* does not name a",
    r"[' ](?:aie|tileviz)::.* has no member named '(\w+)'",
    r"^'aie::(\w+)' has not been declared",
    r"^no \w+ named '(\w+)' in (?:namespace )?'(?:\w+ )?(?:aie|tileviz)\b",
)
_UNDECLARED = (
    r"^'(\w+)' (?:was not declared|has not been declared|does not name a)",
    r"^there are no arguments to '(\w+)' that depend",
    r"^(?:use of undeclared identifier|unknown type name|no template named) '(\w+)'",
)

_AMD_HEADER = re.compile(r"aie_api/.*|adf(/.*|\.h)|aie(v?2\w*|base_\w+)\.h")
# The forms of the names that AMD's compilers declare without any header.
_INTRINSIC = re.compile(
    r"""(\w+_)?v\d+c?(u?int|float|bfloat|acc|bfp)\w* | \w+_elem_\d+\w* | T\d+_\d+x\d+\w*
    | (neg|add|sub)?(mul|mac|msc)(_conv)?_\d+x\d+\w* | (neg|add|sub|mul|mac|msc)+_conf
    | (l|s|u|ul|us)?(srs|ups) | (ext|set|upd)_elem | clr\d+[cf]? | fix2float | float2fix | shiftx
    | (broadcast|shiftl|shiftr|shuffle)_(to_\w+|elem|zero_\w+|one_\w+|[usc]\d+|b?float\d*)
    | (get|put)_(ss|ms|scd|mcd)\w* | (add_[23]d|sparse|fifo_(ld|st))_\w+ | (load|read)_lut\w*
    | _*chess_\w+ | __builtin_aie\w+ | __aie_\w+ | get_cycles | byte_incr""",
    re.VERBOSE,
)


def explained(printed: str) -> tuple[Code, str]:
    """Return the kind of a compiler's first error, and a text that continues "Kernel 'f' ..."."""
    first = _ERROR.search(printed)
    if first is None:
        return "unmodelled", f"does not compile on this machine: {printed.strip()}."
    cause, at = first[1].strip(), _place(printed, first)
    header, member, name = (_found(each, cause) for each in (_NO_FILE, _NOT_IN_API, _UNDECLARED))
    if header and not _AMD_HEADER.fullmatch(header):
        return "unmodelled", (
            f"includes {header}{at}, which is in none of its include folders. Add its folder with "
            "include_dirs= or -I."
        )
    api = _names_in_headers() if member or name else set()
    if name in ("aie", *api) and (name == "aie" or _INTRINSIC.fullmatch(name)):
        return "unmodelled", f"uses {name}{at} before it has #include <aie_api/aie.hpp>."
    if member and (alike := _misspelled(member, api)):
        return (
            "unmodelled",
            f"does not compile{at}: {cause.partition(';')[0]}. Did you mean {alike}?",
        )
    if lacking := header or member or (_INTRINSIC.fullmatch(name) and name):
        is_in_namespace = member and re.search(r"'aie(::\w+' has not|')", cause)
        what = f"aie::{member}" if is_in_namespace else lacking
        return "unsupported", (
            f"uses {what}{at}, which tileviz's version of AMD's headers lacks. If the name is "
            "right, write that step with other operations."
        )
    text = f"does not compile{at}: {cause.rstrip('.?')}."
    if str(INCLUDE) in _report(printed, first):
        text += " If AMD's compiler accepts this, it is a form that tileviz's headers lack."
    return "unmodelled", text


def _found(patterns: tuple[str, ...], cause: str) -> str:
    return next((found[1] for each in patterns if (found := re.search(each, cause))), "")


def _report(printed: str, error: re.Match[str]) -> str:
    """Return an error with its notes, which g++ prints before it and clang after it."""
    following = _ERROR.search(printed, error.end())
    return printed[: following.start() if following else None]


def _place(printed: str, error: re.Match[str]) -> str:
    """Return " at" and the line of the kernel's own code that leads to an error, or nothing."""
    lines = _report(printed, error).splitlines()
    uses = (line for line in lines if re.search("required from|requested here", line))
    for line in (error[0], *uses, *lines):
        found = _PLACE.match(line)
        if found and not (
            Path(found[1]).is_relative_to(INCLUDE) or _SYSTEM_HEADER.search(found[1])
        ):
            if found[1] == SOURCE_STRING:
                return f" at line {found[2]} of its source"
            return f" at {Path(found[1]).name}:{found[2]}"
    return ""


def _names_in_headers() -> set[str]:
    texts = (header.read_text("utf-8") for header in INCLUDE.rglob("*.h*"))
    return {name for text in texts for name in re.findall(r"\w+", without_comments(text))}


def _misspelled(name: str, known: set[str]) -> str | None:
    """Return the known name from which another differs by one slip of the keyboard, or None."""
    if name in known or len(name) < 5:  # short names are close by chance, as sin is to sign
        return None
    alike = difflib.get_close_matches(name, known, cutoff=0.8)
    return next((other for other in alike if _is_one_slip(name, other)), None)


def _is_one_slip(name: str, other: str) -> bool:
    changes = sum(line[0] != " " for line in difflib.ndiff(list(name), list(other)))
    return changes == 1 or sorted(name) == sorted(other)
