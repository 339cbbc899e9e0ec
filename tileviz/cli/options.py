"""The arguments and options that several commands take."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from tileviz.cli.subject import Subject
from tileviz.targets import TARGETS

_EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)
WRITABLE = click.Path(dir_okay=False, writable=True, path_type=Path)


def pairs(_: object, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    if bad := [text for text in texts if "=" not in text]:
        raise click.BadParameter(f"{bad[0]!r} is not of the form {option.metavar}.")
    return dict(text.split("=", 1) for text in texts)


def literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def takes_subject(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command FILE and the options that go with it, gathered as one Subject."""

    @click.argument("file")
    @click.argument("script_args", nargs=-1, metavar="[-- SCRIPT ARGS]")
    @click.option(
        "--device",
        type=click.Choice(list(TARGETS)),
        metavar="TARGET",
        help="npu1, npu2, npu1_1col, ...",
    )
    @click.option(
        "--set",
        "settings",
        multiple=True,
        callback=pairs,
        metavar="NAME=VALUE",
        help="An argument for script.py:function.",
    )
    @click.option(
        "--models", type=_EXISTING, help="A Python file that gives kernels models and costs."
    )
    def wrapped(
        file: str,
        script_args: tuple[str, ...],
        device: str | None,
        settings: dict[str, str],
        models: Path | None,
        **options: Any,
    ) -> None:
        name, _, function = file.rpartition(":")
        if not (name and function.isidentifier()):
            name, function = file, ""
        path = _EXISTING.convert(name, None, click.get_current_context())
        if settings and not function:
            raise click.UsageError(
                "--set needs a function to call: write FILE as script.py:function."
            )
        values = {key: literal(text) for key, text in settings.items()}
        command(Subject(Path(str(path)), function, values, script_args, device, models), **options)

    wrapped.__name__, wrapped.__doc__ = command.__name__, command.__doc__
    return wrapped


json_option = click.option("--json", "json_path", type=WRITABLE, help="Write the results here.")


def write(path: Path, content: bytes) -> None:
    with writing(path):
        path.write_bytes(content)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as problem:
        raise click.UsageError(f"Cannot write {path}: {problem.strerror}.") from None
