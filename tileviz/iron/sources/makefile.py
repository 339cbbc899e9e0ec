"""Reads a Makefile as GNU make does, and lists the commands that `make -n -B` would print."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from tileviz.iron.sources.make_variables import (
    MakeError,
    Variable,
    Variables,
    doubted,
    split_outside,
    stem_of,
)
from tileviz.iron.sources.shell import UNKNOWN

_MOST_BYTES = 1_000_000
_MOST_CHAINED = 3  # pattern rules, from a source to a target
_MODIFIERS = r"((?:(?:export|override|private)\s+)*)"
_OPERATOR = r"(:{0,3}=|[+?!]=)"
_ASSIGNED = re.compile(rf"\s*{_MODIFIERS}(.+?)\s*{_OPERATOR}")
_DEFINE = re.compile(rf"{_MODIFIERS}define\s+(\S+?)\s*{_OPERATOR}?\s*")
_CONDITIONAL = re.compile(r"(else\b\s*)?(?:(ifn?eq|ifn?def)\b\s*(.*))?")
_DEFAULTS = {"CC": "cc", "CXX": "g++", "AR": "ar", "ARFLAGS": "rv", "LD": "ld", "MAKE": "make"}
_BUILT_IN_RULES = """
%.o: %.cc ; $(CXX) $(CXXFLAGS) $(CPPFLAGS) -c -o $@ $<
%.o: %.cpp ; $(CXX) $(CXXFLAGS) $(CPPFLAGS) -c -o $@ $<
%.o: %.c ; $(CC) $(CFLAGS) $(CPPFLAGS) -c -o $@ $<
"""


@dataclass
class Rule:
    target: str
    prerequisites: list[str] = field(default_factory=list)
    order_only: list[str] = field(default_factory=list)
    recipe: list[str] = field(default_factory=list)
    stem: str = ""


class _Assignment(NamedTuple):
    modifiers: str
    name: str
    operator: str
    text: str


class _Branch(NamedTuple):
    is_read: bool
    is_settled: bool  # whether no later branch of this conditional is read
    is_doubtful: bool = False  # whether the condition is unknown, so that every branch is read


class Makefile:
    """A Makefile, read with some variables set as on make's command line.

    Args:
        path: The file. Its folder is where make would run.
        overrides: The variables of the command line.
        environment: The variables of the environment.
        locate: Returns a file to use in place of one that is missing, or None.
    """

    def __init__(
        self,
        path: Path,
        overrides: Mapping[str, str],
        environment: Mapping[str, str],
        locate: Callable[[Path], Path | None] = lambda _: None,
    ) -> None:
        self.folder, self._locate = path.parent, locate
        self.text = ""  # with that of the included files
        self.missing: list[str] = []  # included files that were not found
        self.rules: dict[str, list[Rule]] = defaultdict(list)
        self.patterns: list[Rule] = []
        self._specific: list[tuple[str, _Assignment]] = []  # assignments for a target or pattern
        self._vpaths: list[tuple[str, str]] = []
        self.variables = Variables(self.folder, self._read)
        self._globals = self.variables.values.maps[0]
        for origin, values in (
            ("default", _DEFAULTS),
            ("environment", {**environment, "PWD": self.folder.as_posix()}),
            ("file", {"CURDIR": self.folder.as_posix(), "MAKEFILE_LIST": ""}),
            ("command line", overrides),
        ):
            self._globals.update({k: Variable(v, False, origin) for k, v in values.items()})
        self._include(path.name, is_needed=True)
        own = len(self.patterns)
        self._read(_BUILT_IN_RULES)
        self.own_patterns = self.patterns[:own]

    def _include(self, name: str, *, is_needed: bool) -> None:
        path: Path | None = self.folder / name
        if path and not os.path.isfile(path):
            path = self._locate(path) if is_needed else None
        if not (path and os.path.isfile(path)):
            self.missing += [name] if is_needed else []
            return
        if path.stat().st_size > _MOST_BYTES:
            raise MakeError(f"{path.name} is larger than {_MOST_BYTES:,} bytes")
        text = path.read_text("utf-8-sig", "ignore")
        self.text += f"{text}\n"
        listed = Path(os.path.relpath(path, self.folder)) if path != self.folder / name else name
        self._globals["MAKEFILE_LIST"] = Variable(f"{self.variables['MAKEFILE_LIST']} {listed}")
        with self.variables.nested():
            self._read(text)

    def _read(self, text: str) -> None:
        lines = iter(re.split(r"(?<!\\)\n", text))
        branches: list[_Branch] = []
        recipe: list[str] | None = None
        for whole in lines:
            self.variables.spend(1)
            is_read = all(branch.is_read for branch in branches)
            is_doubtful = any(branch.is_doubtful for branch in branches)
            if whole.startswith("\t") and recipe is not None:
                if is_read:
                    recipe.append(f"{whole[1:]} {UNKNOWN}" if is_doubtful else whole[1:])
                continue
            line = re.split(r"(?<!\\)#", re.sub(r"[ \t]*\\\n\s*", " ", whole), maxsplit=1)[0]
            line = line.replace("\\#", "#").lstrip()
            if not line or self._conditional(line.rstrip(), branches):
                continue
            if define := _DEFINE.fullmatch(line):
                body = "\n".join(_definition(lines))
                if is_read:
                    assignment = _Assignment(define[1], define[2], define[3] or "=", body)
                    self._assign(assignment, self._globals)
            elif is_read:
                recipe = self._statement(line, is_doubtful)
        if branches:
            raise MakeError("a conditional in it has no endif")

    def _conditional(self, line: str, branches: list[_Branch]) -> bool:
        """Follow a line if it is part of a conditional, and return whether it is."""
        found = _CONDITIONAL.fullmatch(line)
        if not found and line != "endif":
            return False
        earlier = _Branch(False, not all(branch.is_read for branch in branches))
        if not found or found[1]:
            if not branches:
                raise MakeError(f"an '{line.split()[0]}' in it has no conditional")
            earlier = branches.pop()
        if found:
            holds = False if earlier.is_settled else self._holds(found[2], found[3])
            is_doubtful = earlier.is_doubtful or holds is None
            is_settled = earlier.is_settled or bool(holds)
            branches.append(_Branch(holds is not False, is_settled, is_doubtful))
        return True

    def _holds(self, test: str | None, text: str) -> bool | None:
        if test is None:
            return True
        if test.endswith("def"):
            variable = self.variables.values.get(self.variables.expand(text).strip())
            return bool(variable and variable.text) == (test == "ifdef")
        quoted = [double or single for double, single in re.findall("\"(.*?)\"|'(.*?)'", text)]
        sides = split_outside(text[1:-1], ",", 1) if text.startswith("(") else quoted
        if len(sides) != 2:
            raise MakeError(f"'{test} {text}' does not compare two values")
        left, right = map(self.variables.expand, (sides[0].rstrip(), sides[1].lstrip()))
        return None if UNKNOWN in left + right else (left == right) == (test == "ifeq")

    def _statement(self, line: str, is_doubtful: bool) -> list[str] | None:
        """Follow a line. If it starts a rule, return the list that is to hold its recipe."""
        if found := _assignment(line):
            _, name, operator, text = found
            if is_doubtful:
                old = "" if operator == "+=" else f"$({name}) "
                text = doubted(self.variables.expand(old + text)).strip().replace("$", "$$")
            self._assign(found._replace(text=text), self._globals)
            return None
        keyword, *rest = line.split(maxsplit=1)
        if keyword not in ("include", "-include", "sinclude", "vpath", "undefine", "export"):
            return self._rule(line)
        words = self.variables.expand("".join(rest)).split()
        if keyword == "vpath":
            self._vpaths += [(words[0], folders) for folders in words[1:]]
        elif keyword == "undefine":
            self._globals.pop("".join(words), None)
        elif keyword != "export":
            for name in words:
                self._include(name, is_needed=keyword == "include")
        return None

    def _assign(self, assignment: _Assignment, values: MutableMapping[str, Variable]) -> None:
        modifiers, name, operator, text = assignment
        name, origin = (
            self.variables.expand(name),
            "override" if "override" in modifiers else "file",
        )
        values[name] = self.variables.assigned(name, operator, text, origin)

    def _rule(self, line: str) -> list[str] | None:
        head, *tail = split_outside(line, ":", 1)
        if not tail:  # such as an $(eval), or a variable that holds a whole rule
            head, *tail = split_outside(self.variables.expand(line), ":", 1)
        if not tail:
            return None
        targets = _names(self.variables.expand(head).rstrip().removesuffix("&"))
        if found := _assignment(tail[0]):
            self._specific += [(target, found) for target in targets]
            return None
        needs, *recipe = split_outside(tail[0].removeprefix(":"), ";", 1)
        *static, needs = re.split(r":(?![/\\])", self.variables.expand(needs), maxsplit=1)
        normal, _, ordered = needs.partition("|")
        self.variables.spend(len(targets) * (1 + len(needs) // 100))
        for target in targets:
            rule = Rule(target, _names(normal), _names(ordered), recipe)
            if suffixes := re.fullmatch(r"(\.c\w*)(\.o)", target):
                self.patterns.append(Rule(f"%{suffixes[2]}", [f"%{suffixes[1]}"], [], recipe))
            elif "%" in target:
                self.patterns.append(rule)
            else:
                stem = stem_of(static[0].strip(), target) if static else None
                self.rules[target].append(rule if stem is None else _filled(rule, stem))
        return recipe

    def commands(self, goal: str) -> list[str]:
        """Return the commands that make a target from nothing, in order."""
        return list(self._commands(goal, set()))

    def _commands(self, target: str, done: set[str]) -> Iterator[str]:
        if target in done:
            return
        done.add(target)
        rules = self.rules.get(target, [])
        main = next((rule for rule in reversed(rules) if rule.recipe), None)
        main = main or self._implicit(target, _MOST_CHAINED) or Rule(target)
        rules = [main, *(rule for rule in rules if rule is not main)]
        needs = [name for rule in rules for name in rule.prerequisites]
        with self.variables.scope({}):
            self._set_specific(target)
            for name in (*needs, *(name for rule in rules for name in rule.order_only)):
                yield from self._commands(name, done)
            if not main.recipe:
                return
            found = [self._found(name) or name for name in needs]
            with self.variables.scope(_automatic(target, found, main.stem)):
                text = "\n".join(map(self.variables.expand, main.recipe))
        lines = (line.lstrip("@-+ \t") for line in re.split(r"(?<!\\)\n", text))
        yield from filter(None, lines)

    def _set_specific(self, target: str) -> None:
        self.variables.spend(len(self._specific) // 10)
        for pattern, found in sorted(self._specific, key=lambda pair: "%" not in pair[0]):
            if stem_of(pattern, target) is not None:
                self._assign(found, self.variables.values)

    def _implicit(self, target: str, depth: int) -> Rule | None:
        """Return the pattern rule with the shortest stem whose prerequisites can be had."""
        self.variables.spend(1 + len(self.patterns) // 10)
        rules = []
        for rule in self.patterns if depth else ():
            folder = "" if "/" in rule.target else target[: target.rfind("/") + 1]
            if rule.recipe and (stem := stem_of(rule.target, target.removeprefix(folder))):
                rules.append(_filled(rule, stem, folder))
        for rule in sorted(rules, key=lambda rule: len(rule.stem)):
            needs = rule.prerequisites
            if all(self._found(name) or self._implicit(name, depth - 1) for name in needs):
                return rule
        return None

    def _found(self, name: str) -> str | None:
        """Return the path of a prerequisite that is a target or a file, or else None."""
        if name in self.rules or os.path.exists(self.folder / name):
            return name
        lists = [folders for pattern, folders in self._vpaths if stem_of(pattern, name) is not None]
        folders = re.split(r"\s+|:(?![/\\].*\\)", " ".join([*lists, self.variables["VPATH"]]))
        paths = [f"{folder.rstrip('/')}/{name}" for folder in folders if folder]
        if path := next((path for path in paths if os.path.exists(self.folder / path)), None):
            return path
        other = self._locate(
            self.folder / (paths[0] if paths and not os.path.isabs(name) else name)
        )
        return other.as_posix() if other else None


def _assignment(line: str) -> _Assignment | None:
    head, *text = split_outside(line, "=", 1)
    found = _ASSIGNED.fullmatch(f"{head}=") if text else None
    if not found or len(split_outside(found[2].replace(":", " "), " ")) > 1:
        return None
    return _Assignment(found[1], found[2], found[3], text[0].lstrip())


def _names(text: str) -> list[str]:
    return [word.removeprefix("./") for word in text.split()]


def _definition(lines: Iterator[str]) -> Iterator[str]:
    depth = 1
    for line in lines:
        depth += bool(_DEFINE.fullmatch(line.strip())) - (line.split()[:1] == ["endef"])
        if not depth:
            return
        yield line
    raise MakeError("a define in it has no endef")


def _filled(rule: Rule, stem: str, folder: str = "") -> Rule:
    def fill(names: list[str]) -> list[str]:
        return [folder + name.replace("%", stem, 1) if "%" in name else name for name in names]

    needs, ordered = fill(rule.prerequisites), fill(rule.order_only)
    return replace(rule, prerequisites=needs, order_only=ordered, stem=folder + stem)


def _automatic(target: str, needs: list[str], stem: str) -> dict[str, str]:
    unique = list(dict.fromkeys(needs))
    lists = {"@": [target], "<": needs[:1], "^": unique, "?": unique, "+": needs, "*": [stem]}
    values = {}
    for name, paths in lists.items():
        values[name] = " ".join(paths)
        values[f"{name}D"] = " ".join(os.path.dirname(path) or "." for path in paths)
        values[f"{name}F"] = " ".join(map(os.path.basename, paths))
    return values
