"""Reads shell commands without running them, to learn what each object file is made from."""

import ast
import operator
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

# Stands in a word for what only running a command could tell.
UNKNOWN = "\N{REPLACEMENT CHARACTER}"
SOURCE_SUFFIXES = (".cc", ".cpp", ".cxx", ".c")

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?:(:?[-=]|##?|%%?)([^{}]*))?\}")
_COMMENT = re.compile(r"(?<!\S)#.*")
_SIMPLE_COMMAND = re.compile(
    r"""(?:\$\((?:[^()\n]|\([^()\n]*\))*\)|`.*?`|"[^"\n]*"|'.*?'|\\.|[^;&|\n])+"""
)
_MOST_CHARACTERS = 10_000  # of a variable
_MOST_NESTED = 3  # commands, each in a $( ) of the next
_ARITHMETIC = re.compile(r"\$\(\(((?:[^()]|\([^()]*\))*)\)\)")
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: int(a / b),
}
_PATH_FLAGS = ("-I", "-include", "-imacros", "-iquote", "-isystem")
_LANGUAGE_FLAGS = ("-funsigned-char", "-fno-signed-char", "-fshort-enums", "-fpack-struct")
_BRANCHES = ("if", "case", "for", "while")
_KEYWORDS = ("then", "else", "do", "{", "export", "local", "readonly")


class Command(NamedTuple):
    words: tuple[str, ...]
    folder: Path
    environment: Mapping[str, str]  # what is set for this command alone

    def path(self, word: str) -> Path:
        return Path(os.path.normpath(self.folder / word))


class Unit(NamedTuple):
    """One source in an object file or an archive."""

    file: Path
    flags: tuple[str, ...] = ()
    renames: tuple[tuple[str, str], ...] = ()  # old and new symbols; an empty old one is a prefix

    def original(self, symbol: str) -> str | None:
        """Return the name that a symbol had before objcopy, or None if objcopy took it away."""
        for old, new in reversed(self.renames):
            if symbol == old or not (old or symbol.startswith(new)):
                return None
            if not old:
                symbol = symbol.removeprefix(new)
            elif symbol == new:
                symbol = old
        return symbol


def output_of(command: str, folder: Path) -> str:
    """Return what a command prints if it only works on paths or numbers, and else UNKNOWN."""
    *before, last = list(commands(command, folder)) or [Command((), folder, {})]
    match () if before else last.words:
        case ["pwd"]:
            return last.folder.as_posix()
        case ["dirname", path]:
            return os.path.dirname(path.rstrip("/")) or "."
        case ["basename", path]:
            return os.path.basename(path.rstrip("/"))
        case ["realpath", path] | ["readlink", "-f", path]:
            return last.path(path).as_posix()
        case ["echo", *words]:
            return " ".join(words)
        case ["expr", *words]:
            return _calculated(" ".join(words))
    return UNKNOWN


def _calculated(expression: str) -> str:
    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](value(left), value(right))
        raise KeyError(node)

    try:
        return str(value(ast.parse(expression.strip(), mode="eval").body))
    except (KeyError, SyntaxError, ValueError, ArithmeticError, RecursionError):
        return UNKNOWN


def commands(script: str, folder: Path, name: str = "") -> Iterator[Command]:
    """Yield the simple commands of a script, with its variables filled in.

    Every branch is taken, so a variable that is set in one has an unknown value.
    """
    variables, depth = {"0": name}, 0
    script = _COMMENT.sub("", script.replace("\\\n", " ").replace("BASH_SOURCE[0]", "0"))
    for text in _SIMPLE_COMMAND.findall(script):
        words = _words(_substituted(text, variables, folder)) or [":"]
        depth += (words[0] in _BRANCHES) - (words[0] in ("fi", "esac", "done"))
        words = words[words[0] in _KEYWORDS :]
        settings = {}
        while words and (found := _ASSIGNMENT.fullmatch(words[0])):
            settings[found[1]], words = found[2], words[1:]
        match words:
            case []:
                doubt = UNKNOWN if depth else ""
                variables |= {key: value + doubt for key, value in settings.items()}
            case ["cd", path]:
                folder = folder / path
            case _:
                yield Command(tuple(words), folder, settings)


def _substituted(text: str, variables: Mapping[str, str], folder: Path) -> str:
    def value(found: re.Match[str]) -> str:
        name, change, operand = found[1] or found[2], found[3] or "", found[4]
        known = variables.get(name, os.environ.get(name))
        if change.endswith(("-", "=")):
            return known or operand
        if known is None or len(known) > _MOST_CHARACTERS:
            return UNKNOWN
        return _trimmed(known, change, operand) if change else known

    text = _ARITHMETIC.sub(lambda found: _calculated(found[1]), _VARIABLE.sub(value, text))
    for _ in range(_MOST_NESTED):
        text = _SUBSTITUTION.sub(lambda found: output_of(found[1] or found[2] or "", folder), text)
    return re.sub(r"\$\{[^}]*\}", UNKNOWN, text)


def _trimmed(value: str, change: str, pattern: str) -> str:
    """Return the value of ${value#pattern}, or of its forms with ##, % or %%."""
    cuts = [(value[:at], value[at:]) for at in range(len(value) + 1)]
    if "%" in change:
        cuts = [(end, start) for start, end in reversed(cuts)]
    rests = [rest for cut, rest in cuts if fnmatchcase(cut, pattern)] or [value]
    return rests[-1 if len(change) == 2 else 0]


def _words(command: str) -> list[str]:
    """Return the words of a command, up to any redirection."""
    try:
        words = shlex.split(command.strip().strip("()"))
    except ValueError:  # a quotation that is not closed
        return []
    return list(takewhile(lambda word: not re.match(r"\d?[<>]", word), words))


def objects_made(steps: Iterable[Command]) -> dict[Path, tuple[Unit, ...]]:
    """Return the sources of each file that some commands compile, archive, copy or rename."""
    made: dict[Path, tuple[Unit, ...]] = {}
    for step in steps:
        program, *words = step.words
        sources = [word for word in words if word.rstrip(UNKNOWN).endswith(SOURCE_SUFFIXES)]
        objects = [step.path(word) for word in words if word.endswith((".o", ".a", ".obj"))]
        outputs = [step.path(word) for word in _values(words, "-o")]
        if sources and "-c" in step.words:
            # If a missing file was to name the compiler, the command starts with a flag.
            flags = source_flags(step.words if program.startswith("-") else words, step.folder)
            for source in sources:
                output = outputs[0] if outputs else step.path(f"{Path(source).stem}.o")
                made[output] = (Unit(step.path(source.rstrip(UNKNOWN)), flags),)
        elif units := tuple(unit for path in objects for unit in made.get(path, ())):
            if "objcopy" in program or _renames(words):
                renamed = (u._replace(renames=u.renames + _renames(words)) for u in units)
                made[objects[-1]] = tuple(renamed)
            elif Path(program).name in ("cp", "mv", "ln"):
                for path in filter(made.__contains__, objects[: max(1, len(objects) - 1)]):
                    last = step.path(words[-1])
                    made[last if last in objects else last / path.name] = made[path]
            elif program.endswith("ar") or (outputs and "-r" in words):
                made[(outputs or objects)[0]] = tuple(dict.fromkeys(units))
    return made


def _values(words: list[str], option: str) -> list[str]:
    """Return the values of an option, written as `option value` or as `option=value`."""
    return [
        word.removeprefix(f"{option}=")
        for before, word in zip(["", *words], words, strict=False)
        if before == option or word.startswith(f"{option}=")
    ]


def _renames(words: list[str]) -> tuple[tuple[str, str], ...]:
    pairs = [pair.partition("=")[::2] for pair in _values(words, "--redefine-sym")]
    return (*pairs, *(("", prefix) for prefix in _values(words, "--prefix-symbols")))


def source_flags(arguments: Iterable[str], folder: Path) -> tuple[str, ...]:
    """Return the flags that change what a source means. The others tune the chip's compiler."""
    flags, words = [], iter(arguments)
    for word in words:
        option = next(filter(word.startswith, ("-D", "-U", *_PATH_FLAGS)), "")
        value = option and (word.removeprefix(option) or next(words, ""))
        if option in _PATH_FLAGS:
            beside = Path(os.path.normpath(folder / value))
            # A header that is not beside the command is looked for in the include folders.
            if beside.exists() or option in ("-include", "-imacros"):
                flags.append(f"{option}{beside if beside.exists() else value}")
        elif option:
            flags.append(option + value)
        elif word in (*_LANGUAGE_FLAGS, UNKNOWN):
            flags.append(word)
    return tuple(flags)
