"""GNU make's variables and functions. Nothing here starts a process or writes a file."""

import glob
import os
import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from tileviz.iron.sources.shell import UNKNOWN, output_of

MOST_STEPS = 50_000
_STEP_CHARACTERS = 100  # handling this much text counts as a step
_MOST_DEPTH = 60
_CALL = re.compile(r"([a-z-]+)[ \t]+(.*)", re.DOTALL)
_CLOSING = {"(": ")", "{": "}"}


class MakeError(Exception):
    """A Makefile that cannot be read. The message is a clause that says why."""


class Variable(NamedTuple):
    text: str
    is_recursive: bool = False
    origin: str = "file"


def stem_of(pattern: str, word: str) -> str | None:
    """Return the part of a word that a pattern's % stands for, or None if it does not match."""
    before, percent, after = pattern.partition("%")
    if not percent:
        return "" if word == pattern else None
    fits = len(word) >= len(before + after) and word.startswith(before) and word.endswith(after)
    return word[len(before) : len(word) - len(after)] if fits else None


def split_outside(text: str, separator: str, most: int = -1) -> list[str]:
    """Split a text at a character, wherever that is outside all brackets."""
    parts: list[str] = []
    depth = start = 0
    for found in re.finditer(rf"[(){{}}{separator}]", text):
        depth += (found[0] in "({") - (found[0] in ")}")
        if found[0] == separator and depth <= 0 and len(parts) != most:
            parts.append(text[start : found.start()])
            start = found.end()
    return [*parts, text[start:]]


def _patsubst(pattern: str, new: str, text: str) -> str:
    stems = ((word, stem_of(pattern, word)) for word in text.split())
    return " ".join(word if stem is None else new.replace("%", stem, 1) for word, stem in stems)


def _filter(patterns: str, text: str, keep: bool) -> str:
    def matches(word: str) -> bool:
        return any(stem_of(pattern, word) is not None for pattern in patterns.split())

    return " ".join(word for word in text.split() if matches(word) == keep)


def _each(change: Callable[[str], str], text: str) -> str:
    return " ".join(filter(None, map(change, text.split())))


def _suffix(word: str) -> str:
    found = re.search(r"\.[^./]*$", word)
    return found[0] if found else ""


_TEXT_FUNCTIONS: dict[str, Callable[..., str]] = {
    "subst": lambda old, new, text: text.replace(old, new) if old else text + new,
    "patsubst": _patsubst,
    "strip": lambda text: " ".join(text.split()),
    "findstring": lambda part, text: part if part in text else "",
    "filter": lambda patterns, text: _filter(patterns, text, True),
    "filter-out": lambda patterns, text: _filter(patterns, text, False),
    "sort": lambda text: " ".join(sorted(set(text.split()))),
    "word": lambda at, text: "".join(text.split()[int(at) - 1 : int(at)]),
    "wordlist": lambda first, last, text: " ".join(text.split()[int(first) - 1 : int(last)]),
    "words": lambda text: str(len(text.split())),
    "firstword": lambda text: "".join(text.split()[:1]),
    "lastword": lambda text: "".join(text.split()[-1:]),
    "dir": lambda text: _each(lambda word: word[: word.rfind("/") + 1] or "./", text),
    "notdir": lambda text: _each(lambda word: word.rpartition("/")[2], text),
    "suffix": lambda text: _each(_suffix, text),
    "basename": lambda text: _each(lambda word: word.removesuffix(_suffix(word)), text),
    "addprefix": lambda prefix, text: _each(lambda word: prefix + word, text),
    "addsuffix": lambda suffix, text: _each(lambda word: word + suffix, text),
    "join": lambda a, b: " ".join(map("".join, zip_longest(a.split(), b.split(), fillvalue=""))),
}
_KEEP_DOUBT = ("findstring", "filter", "words", "word", "wordlist")


class Variables:
    """The variables of one reading of a Makefile. `evaluate` reads the text of an $(eval)."""

    def __init__(self, folder: Path, evaluate: Callable[[str], None]) -> None:
        self.folder, self._evaluate = folder, evaluate
        self.values: ChainMap[str, Variable] = ChainMap()
        self.steps = self._depth = 0

    def __getitem__(self, name: str) -> str:
        variable = self.values.get(name, Variable(""))
        return self.expand(variable.text) if variable.is_recursive else variable.text

    def assigned(self, name: str, operator: str, text: str, origin: str = "file") -> Variable:
        """Return what a variable is after an assignment."""
        old = self.values.get(name)
        is_fixed = old and old.origin in ("command line", "override") and origin != "override"
        if old and (is_fixed or operator == "?="):
            return old
        if old and operator == "+=":
            more = text if old.is_recursive else self.expand(text)
            self.spend(len(old.text) // _STEP_CHARACTERS)
            return Variable(" ".join(filter(None, (old.text, more))), old.is_recursive, origin)
        if operator == "!=":
            return Variable(output_of(self.expand(text), self.folder), False, origin)
        is_simple = operator.startswith(":")
        return Variable(self.expand(text) if is_simple else text, not is_simple, origin)

    @contextmanager
    def scope(self, local: Mapping[str, str]) -> Iterator[None]:
        """Give some variables other values for a `with` block."""
        outer = self.values
        self.values = outer.new_child(
            {k: Variable(v, False, "automatic") for k, v in local.items()}
        )
        try:
            with self.nested():
                yield
        finally:
            self.values = outer

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Count one level of recursion for a `with` block."""
        self.spend(1)
        if self._depth >= _MOST_DEPTH:
            raise MakeError("a variable, a rule or an include in it refers to itself")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MOST_STEPS:
            raise MakeError("it expands to too much text")

    def expand(self, text: str) -> str:
        parts, at = [], 0
        while (dollar := text.find("$", at)) >= 0:
            end = _reference_end(text, dollar)
            reference = text[dollar + 1 : end]
            inside = reference[1:-1] if reference[:1] in _CLOSING else reference
            with self.nested():
                value = "$" if reference == "$" else self._reference(inside)
            self.spend(len(value) // _STEP_CHARACTERS)
            parts += [text[at:dollar], value]
            at = end
        self.spend(len(text) // _STEP_CHARACTERS)
        return "".join([*parts, text[at:]])

    def _reference(self, inside: str) -> str:
        if call := _CALL.fullmatch(inside):
            try:
                return self._call(call[1], call[2])
            except (TypeError, ValueError):
                raise MakeError(f"$({call[1]}) has the wrong arguments") from None
        name, colon, change = self.expand(inside).partition(":")
        old, equals, new = change.partition("=")
        if not (colon and equals):
            return self[name]
        percent = "" if "%" in old else "%"
        return self._text_function("patsubst", [percent + old, percent + new, self[name]])

    def _text_function(self, name: str, args: list[str]) -> str:
        if name in ("subst", "patsubst", "filter", "filter-out", "addprefix", "addsuffix"):
            # These take the product of their arguments' sizes, so they are charged beforehand.
            count = args[-1].count(args[0]) if name == "subst" else len(args[-1].split())
            self.spend(count * sum(map(len, args[:-1])) // _STEP_CHARACTERS)
        if name in _KEEP_DOUBT and UNKNOWN in "".join(args):
            return UNKNOWN
        return _TEXT_FUNCTIONS[name](*args)

    def _call(self, name: str, text: str) -> str:
        if function := _TEXT_FUNCTIONS.get(name):
            args = split_outside(text, ",", function.__code__.co_argcount - 1)
            return self._text_function(name, [*map(self.expand, args)])
        match name:
            case "if":
                condition, then, otherwise, *_ = *split_outside(text, ",", 2), ""
                if UNKNOWN in (answer := self.expand(condition.strip())):
                    return doubted(f"{self.expand(then)} {self.expand(otherwise)}")
                return self.expand(then if answer else otherwise)
            case "or" | "and":
                for arg in split_outside(text, ","):
                    if bool(value := self.expand(arg.strip())) == (name == "or"):
                        break
                return value
            case "foreach":
                variable, words, body = split_outside(text, ",", 2)
                variable = self.expand(variable).strip()
                return " ".join(self._with({variable: w}, body) for w in self.expand(words).split())
            case "call":
                args = [*map(self.expand, split_outside(text, ","))]
                outer = dict.fromkeys(filter(str.isdecimal, self.values.maps[0]), "")
                numbered = {str(at): arg for at, arg in enumerate(args)}
                return self._with(outer | numbered, f"$({args[0].strip()})")
            case "error" | "warning" | "info":
                return ""  # an error is mostly about a toolchain that is not needed here
        return self._call_on(name, self.expand(text))

    def _with(self, local: Mapping[str, str], text: str) -> str:
        with self.scope(local):
            return self.expand(text)

    def _call_on(self, name: str, text: str) -> str:
        variable = self.values.get(text)
        match name:
            case "eval":
                self._evaluate(text)
                return ""
            case "shell":
                return output_of(text, self.folder)
            case "value":
                return variable.text if variable else ""
            case "origin":
                return variable.origin if variable else "undefined"
            case "abspath" | "realpath":
                return _each(self._absolute, text)
            case "wildcard":
                return _each(self._matches, text)
        return UNKNOWN

    def _absolute(self, word: str) -> str:
        return Path(os.path.abspath(self.folder / word)).as_posix()

    def _matches(self, pattern: str) -> str:
        if UNKNOWN in pattern:
            return UNKNOWN
        self.spend(10)
        found = glob.iglob(pattern, root_dir=self.folder)
        return " ".join(sorted(islice(found, MOST_STEPS)))


def doubted(text: str) -> str:
    """Mark each word of a text as one that may or may not be there."""
    return re.sub(r"(?<=[^\s\\])(?=\s|$)", UNKNOWN, text)


def _reference_end(text: str, dollar: int) -> int:
    opening = text[dollar + 1 : dollar + 2]
    if opening not in _CLOSING:
        return dollar + 2
    depth = 0
    for found in re.compile(rf"[\{opening}\{_CLOSING[opening]}]").finditer(text, dollar):
        depth += 1 if found[0] == opening else -1
        if not depth:
            return found.end()
    raise MakeError(f"a '${opening}' in it is never closed")
