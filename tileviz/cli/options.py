"""The arguments and options that several commands take."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from tileviz.atomic import expanded
from tileviz.cli.files import ArrayFile, BadOption, Outputs
from tileviz.cli.subject import Subject
from tileviz.findings import DesignError
from tileviz.layout import ArrayType, as_dtype, as_shape
from tileviz.machine import Chip
from tileviz.machine.parameters import parse_name
from tileviz.targets import TARGETS, chip


class Command(click.Command):
    """A command that refuses a repeated option, of which click would keep only the last value."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if (
                count > 1
                and isinstance(option, click.Option)
                and not (option.multiple or option.is_flag)
            ):
                raise click.UsageError(f"{option.opts[0]} takes one value. Give it once.", ctx)
        return super().parse_args(ctx, args)


class UserPath(click.Path):
    """A Path with `~` expanded, which a shell does not do in `--json=~/out.json`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return Path(str(super().convert(expanded(value), param, ctx)))


class _OutputPath(UserPath):
    """An absolute Path, as a script may change the working directory before it is written."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(value, param, ctx).absolute()


_EXISTING = UserPath(exists=True, dir_okay=False)
WRITABLE = _OutputPath(dir_okay=False, readable=False)


def pairs(_: object, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise click.BadParameter(f"{text!r} is not of the form {option.metavar}.")
        if name in values:
            raise click.BadParameter(f"{name!r} is given twice. Give it once, as {option.metavar}.")
        values[name] = value
    return values


def array_files(_: object, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, ArrayFile]:
    return {name: ArrayFile.parse(text) for name, text in pairs(_, option, texts).items()}


def chip_named(name: str, changes: Mapping[str, Any], hint: str) -> Chip:
    """Return a chip, or refuse the option `hint`. Only a wrong name loads every target."""
    if (stock := parse_name(name)[0]) not in TARGETS:
        known = ", ".join(map(repr, TARGETS))
        raise click.BadParameter(f"{stock!r} is not one of {known}.", param_hint=hint)
    try:
        return chip(name, **changes)
    except DesignError as refusal:
        raise click.UsageError(refusal.findings[0].message) from None


def _changes(_: object, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    return {name: literal(text) for name, text in pairs(_, option, texts).items()}


chip_option = click.option(
    "--chip",
    "changes",
    multiple=True,
    callback=_changes,
    metavar="NAME=VALUE",
    help="A new value for a parameter of the chip. `tileviz chip` lists them.",
)


def literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def setting(text: str) -> Any:
    """Parse the value of a setting: a Python literal, or an array's type, as in float32[64,32]."""
    if not (array := re.fullmatch(r"(\w+)\[([\d, ]+)\]", text)):
        return literal(text)
    try:
        return ArrayType(as_shape(literal(array[2])), as_dtype(array[1]))
    except DesignError as refusal:
        raise click.UsageError(f"{text}: {refusal.findings[0].message}") from None


def takes_subject(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command FILE and the options that go with it, gathered as one Subject."""

    @click.argument("file")
    @click.argument("script_args", nargs=-1, metavar="[-- SCRIPT ARGS]")
    @click.option("--device", metavar="TARGET", help='npu1, npu2, mesh, "mesh(rows=8)", ...')
    @chip_option
    @click.option(
        "--set",
        "settings",
        multiple=True,
        callback=pairs,
        metavar="NAME=VALUE",
        help="An argument for script.py:function, such as x=float32[64,32], or a compiler option.",
    )
    @click.option(
        "--models", type=_EXISTING, help="A Python file that gives kernels models and costs."
    )
    @click.option(
        "--design",
        "designs",
        multiple=True,
        metavar='"[X.xclbin=]SCRIPT ARGS"',
        help="The design to run when FILE, a host program, loads an xclbin.",
    )
    def wrapped(
        file: str,
        script_args: tuple[str, ...],
        device: str | None,
        changes: dict[str, Any],
        settings: dict[str, str],
        models: Path | None,
        designs: tuple[str, ...],
        **options: Any,
    ) -> None:
        name, _, function = file.rpartition(":")
        if not (name and function.isidentifier()):
            name, function = file, ""
        context = click.get_current_context()
        path = _EXISTING.convert(name, None, context)
        values = {key: setting(text) for key, text in settings.items()}
        outputs = _outputs(context)
        if device is not None:
            chip_named(device, changes, "'--device'")
        subject = Subject(
            path, function, values, script_args, device, models, outputs, changes, designs
        )
        _require_applicable(subject)
        outputs.check(_inputs(subject, options.get("files", {})))
        try:
            command(subject, **options)
        except BadOption as refusal:
            raise click.UsageError(refusal.findings[0].message) from None

    wrapped.__name__, wrapped.__doc__ = command.__name__, command.__doc__
    return wrapped


def _outputs(context: click.Context) -> Outputs:
    options = (each for each in context.command.params if each.type is WRITABLE)
    paths = {option.opts[0]: context.params[str(option.name)] for option in options}
    return Outputs({flag: path for flag, path in paths.items() if path})


def _inputs(subject: Subject, arrays: dict[str, ArrayFile]) -> dict[str, Path]:
    """Return the files that the command line names for reading, by a description of each."""
    inputs = {"FILE itself": subject.path}
    if subject.models:
        inputs["the --models file"] = subject.models
    return inputs | {f"the --input for '{name}'": file.path for name, file in arrays.items()}


def _require_applicable(subject: Subject) -> None:
    """Refuse the options that mean nothing for this kind of FILE."""
    name = subject.path.name
    if not subject.is_script and subject.function:
        message = f"{name} is a design file, and has no functions. Leave out :{subject.function}."
    elif not subject.is_script and subject.script_args:
        message = (
            f"{name} is a design file, and takes no script arguments. "
            f"Leave out {' '.join(subject.script_args)}."
        )
    elif not subject.is_script and subject.designs:
        message = f"{name} is a design file, and --design is for a host program. Leave it out."
    elif subject.settings and not subject.function:
        message = "--set needs a function to call: write FILE as script.py:function."
    elif subject.device and subject.settings.get("target", subject.device) != subject.device:
        message = "--device and --set name different targets. Leave one out."
    else:
        return
    raise click.UsageError(message)


json_option = click.option("--json", "json_path", type=WRITABLE, help="Write the results here.")
