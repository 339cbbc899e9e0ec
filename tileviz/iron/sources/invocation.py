"""How the running script was started, and how a Makefile's command for it differs from that."""

import argparse
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tileviz.iron.sources.shell import UNKNOWN, Command

_OPTION = re.compile(r"--?[A-Za-z]")
_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0", "npu1": "npu"}

_parsed: list[tuple[list[str], argparse.ArgumentParser, argparse.Namespace]] = []  # with sys.argv


@contextmanager
def noting_arguments() -> Iterator[None]:
    """Remember what argparse gives a script, as its defaults need not be its Makefile's."""
    parser: Any = argparse.ArgumentParser
    parse, earlier = parser.parse_known_args, len(_parsed)

    def parse_and_note(own: Any, *args: Any, **options: Any) -> Any:
        namespace, rest = parse(own, *args, **options)
        _parsed.append((sys.argv, own, namespace))
        return namespace, rest

    parser.parse_known_args = parse_and_note
    try:
        yield
    finally:
        parser.parse_known_args = parse
        del _parsed[earlier:]


class Difference(NamedTuple):
    name: str
    stated: str  # by the Makefile
    actual: str


class Invocation:
    """The running script's arguments, by argparse's name for each, or else by option or place."""

    def __init__(self, file: Path) -> None:
        is_script = sys.argv[0].endswith(".py") and "ipykernel" not in sys.argv[0]
        # A script may declare its kernels in a module that it imports.
        self.files = (Path(sys.argv[0]).resolve(), file) if is_script else (file,)
        self.names = {each.name for each in self.files}
        parsed = [(parser, values) for argv, parser, values in _parsed if argv is sys.argv][-1:]
        self._actions = [action for parser, _ in parsed for action in parser._actions]
        self.defaults = _plain({action.dest: action.default for action in self._actions})
        self.values = self._read(sys.argv[1:] if is_script else ())
        for _, namespace in parsed:
            self.values |= _plain(vars(namespace))

    def differences(self, command: Command) -> list[Difference] | None:
        """Return where a command starts the script otherwise, or None if it does not start it."""
        places = [at for at, word in enumerate(command.words) if Path(word).name in self.names]
        if not places or command.words[0] in ("cp", "rm", "echo"):
            return None
        stated = dict.fromkeys(self.values, "") | self.defaults
        stated |= self._read(command.words[places[0] + 1 :])
        stated |= command.environment
        actual = {name: os.environ[name] for name in command.environment if name in os.environ}
        return [
            Difference(name, stated[name], value)
            for name, value in (actual | self.values).items()
            if UNKNOWN not in stated[name] and not same(stated[name], value)
        ]

    def _read(self, words: Sequence[str]) -> dict[str, str]:
        options = {flag: action for action in self._actions for flag in action.option_strings}
        places = [action.dest for action in self._actions if not action.option_strings]
        values, waiting, place = {}, list(words), 0
        while waiting:
            word = waiting.pop(0)
            if not _OPTION.match(word):
                values[places[place] if place < len(places) else f"argument {place + 1}"] = word
                place += 1
                continue
            flag, equals, value = word.partition("=")
            action = options.get(flag)
            if action and action.nargs == 0:
                value = _plain({flag: action.const}).get(flag, "1")
            elif not equals:
                value = waiting.pop(0) if waiting and not _OPTION.match(waiting[0]) else "1"
            values[action.dest if action else flag.lstrip("-").replace("-", "_")] = value
        return values


def same(first: str, second: str) -> bool:
    """Return whether two words are the same value of an argument."""
    try:
        return float(first) == float(second)
    except ValueError:
        return _TRUTHS.get(first.lower(), first) == _TRUTHS.get(second.lower(), second)


def _plain(values: dict[str, Any]) -> dict[str, str]:
    """Return the values that are words or numbers, as a Makefile would write them."""
    return {
        name: str(int(value) if isinstance(value, bool) else value)
        for name, value in values.items()
        if isinstance(value, str | int | float) and value != argparse.SUPPRESS
    }
