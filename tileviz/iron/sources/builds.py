"""Works out the `make` command that matches this run of a script, and what it would compile.

A Makefile mostly gives the script and the compiler their sizes from the same variables. So it is
read again with one variable changed at a time, and each change that brings it closer is kept.
"""

import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import product
from pathlib import Path
from string import digits
from typing import NamedTuple

from tileviz.iron.sources.invocation import Difference, Invocation, same
from tileviz.iron.sources.make_variables import MOST_STEPS, MakeError
from tileviz.iron.sources.makefile import Makefile
from tileviz.iron.sources.shell import Command, Unit, commands, objects_made

_MOST_STEPS = 10 * MOST_STEPS  # for all the readings of one Makefile
_PARTS = re.compile(r"[-_./,]|(?<=\d)x(?=\d)")  # of a name such as mm_64x32_bf16.o
_TEST = re.compile(r"\bifn?(?:eq|def)\b.*|\$[({](?:if|filter|findstring)\s.*")
_REFERENCE = re.compile(r"\$[({](\w+)[)}]|\$(\w)|def\s+(\w+)")
_KEYWORDS = {"if", "ifeq", "ifneq", "ifdef", "ifndef", "filter", "findstring", "strip"}


class Build(NamedTuple):
    """One way in which a project makes an object file."""

    units: tuple[Unit, ...]
    origin: Path | None = None  # the Makefile or the shell script
    overrides: tuple[str, ...] = ()  # each as name=value
    differences: tuple[Difference, ...] = ()  # that no variable removes
    missing: tuple[str, ...] = ()  # included files


class Request(NamedTuple):
    object_name: str
    invocation: Invocation
    environment: dict[str, str]
    locate: Callable[[Path], Path | None]
    source_name: str = ""  # if it is given, any object file of this source will do

    def among(self, made: dict[Path, tuple[Unit, ...]]) -> list[tuple[Unit, ...]]:
        """Return the sources of each made file that is the one wanted."""
        if self.source_name:
            return [(u,) for us in made.values() for u in us if u.file.name == self.source_name]
        return [units for file, units in made.items() if file.name == self.object_name]


class _Reading:
    """A Makefile with some overrides, compared with what the script needs."""

    def __init__(self, path: Path, request: Request, overrides: dict[str, str]) -> None:
        self.path, self.request, self.overrides = path, request, overrides
        self.makefile = Makefile(path, overrides, request.environment, request.locate)
        self._lines: dict[str, list[Command]] = {}
        targets = [target for target in self.makefile.rules if not target.startswith(".")]
        self.goals = {target: self._commands(target) for target in targets}
        steps = [step for line in self._lines.values() for step in line]
        starts = [(d, s) for s in steps if (d := request.invocation.differences(s)) is not None]
        fewest = min((len(differences) for differences, _ in starts), default=0)
        self.starts = [step for differences, step in starts if len(differences) == fewest]
        self.differences = next((d for d, _ in starts if len(d) == fewest), [])
        names = {file.name for goal in self.goals.values() for file in objects_made(goal)}
        self.closest_name = min(sorted(names), key=self._distance, default="")

    def _commands(self, goal: str) -> list[Command]:
        lines = self.makefile.commands(goal)
        for line in lines:
            if line not in self._lines:
                self._lines[line] = list(commands(line, self.makefile.folder))
        return [step for line in lines for step in self._lines[line]]

    def _distance(self, name: str) -> int:
        ours, theirs = _PARTS.split(self.request.object_name), _PARTS.split(name)
        if len(ours) != len(theirs) or ours[0].rstrip(digits) != theirs[0].rstrip(digits):
            return len(self.request.object_name)
        return sum(map(str.__ne__, ours, theirs))

    @property
    def mismatch(self) -> tuple[int, int, int]:
        distance = 0 if self.request.source_name else self._distance(self.closest_name)
        return not self.starts, distance, len(self.differences)

    @cached_property
    def literals(self) -> dict[str, str]:
        """The variables that the Makefile mentions and that hold one plain word."""
        words = set(re.findall(r"\w+", self.makefile.text))
        values = self.makefile.variables.values
        texts = {name: values[name].text.strip() for name in values if name in words}
        return {name: text for name, text in texts.items() if re.fullmatch(r"[\w.-]+", text)}

    def changes(self) -> Iterator[tuple[str, str]]:
        """Yield the settings of a variable that could bring the Makefile closer to the script."""
        for test in _TEST.findall(self.makefile.text):
            names = ["".join(groups) for groups in _REFERENCE.findall(test)]
            words = re.findall(r"[\w.-]+", _REFERENCE.sub(" ", test))
            values = [word for word in words if word not in _KEYWORDS]
            for name in names[:1]:
                yield from ((name, value) for value in (*values, "1", "0", ""))
        wholes = [(stated, actual) for _, stated, actual in self.differences]
        parts = (
            pair
            for whole in (*wholes, (self.closest_name, self.request.object_name))
            for pair in zip(*map(_PARTS.split, whole), strict=False)
            if pair[0] != pair[1]
        )
        for (old, new), (name, value) in product((*wholes, *parts), self.literals.items()):
            before, found, after = old.partition(value)
            if found and new.startswith(before) and new.endswith(after):
                yield name, new.removeprefix(before).removesuffix(after)

    def namesakes(self) -> dict[str, str]:
        """Return the arguments that no command passes, and that a variable is named after."""
        invocation = self.request.invocation
        unpassed = {name for name, _, _ in self.differences} if self.starts else invocation.values
        return {
            name: value
            for name, value in invocation.values.items()
            if name in unpassed and name in self.literals and not same(value, self.literals[name])
        }

    def builds(self) -> list[Build]:
        """Return each way to make the object file, among the goals that start the script if any."""
        name = self.request.object_name
        guesses = [rule.target.rpartition("/")[0] for rule in self.makefile.own_patterns]
        goals = sorted(self.goals.values(), key=len)
        with_script = [goal for goal in goals if any(step in self.starts for step in goal)]
        by_pattern = (self._commands(f"{folder}/{name}".lstrip("/")) for folder in guesses)
        # Of the goals that start the script, the larger only add other designs.
        for group, count in ((with_script, 1), (goals, None), (by_pattern, None)):
            ways = [self.request.among(objects_made(goal)) for goal in group]
            if found := [units for way in [*filter(None, ways)][:count] for units in way]:
                overrides = tuple(map("=".join, self.overrides.items()))
                facts = overrides, tuple(self.differences), tuple(self.makefile.missing)
                return [Build(units, self.path, *facts) for units in dict.fromkeys(found)]
        return []


def makefile_builds(path: Path, request: Request, *, follow: bool) -> list[Build]:
    """Return the ways in which a Makefile makes an object file for this run of the script.

    Without `follow` the Makefile is for other scripts, and only the object's name is followed.
    """
    best = _Reading(path, request, {})
    spent, tried = 0, set[tuple[str, str]]()
    while any(best.mismatch[not follow :]):
        change = next((change for change in best.changes() if change not in tried), None)
        if change is None:
            break
        tried.add(change)
        if best.literals.get(change[0]) == change[1]:
            continue
        other = _Reading(path, request, best.overrides | dict([change]))
        spent += other.makefile.variables.steps + 1000
        if spent > _MOST_STEPS:
            raise MakeError("it has too many settings to compare with the script's arguments")
        if other.mismatch < best.mismatch:
            # A change that did nothing may matter once the right script is started.
            tried = tried if best.starts or not other.starts else {change}
            best = other
    if follow and (namesakes := best.namesakes()):
        other = _Reading(path, request, namesakes | best.overrides)
        best = other if other.mismatch <= best.mismatch else best
    return best.builds()


def script_builds(path: Path, text: str, request: Request) -> list[Build]:
    """Return the ways in which a shell script makes an object file."""
    made = objects_made(commands(text, path.parent, os.fspath(path)))
    return [Build(units, path) for units in request.among(made)]
