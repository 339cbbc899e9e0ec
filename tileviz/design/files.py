"""Design files: versioned JSON that holds data only."""

import os
import tempfile
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from tileviz.design.announce import announce
from tileviz.design.fields import in_words
from tileviz.design.model import Design
from tileviz.findings import DesignError, Source, error
from tileviz.kernels.kernel import UNBOUND

VERSION = 1
MAX_FILE_BYTES = 64 * 2**20

PathLike = str | os.PathLike[str]


class _Header(msgspec.Struct):
    tileviz: int


class _File(_Header, forbid_unknown_fields=True):
    design: Design


def dumps(design: Design) -> str:
    kernels = tuple(replace(kernel, model=UNBOUND) for kernel in design.kernels)
    data = msgspec.to_builtins(_File(VERSION, replace(design, kernels=kernels)))
    text = _laid_out(_without_folders(data), "") + "\n"
    # Better to refuse now than to leave a file that will not open.
    _parse(text, f"'{design.name}' cannot be saved, because what would be written")
    return text


def loads(text: str, name: str = "The text") -> Design:
    return announce(_parse(text, name))


def _parse(text: str, name: str) -> Design:
    try:
        version = msgspec.json.decode(text, type=_Header).tileviz
        if version == VERSION:
            return msgspec.json.decode(text, type=_File, dec_hook=_no_code).design
        problem = (
            f"is in format {version}, and this tileviz reads format {VERSION}. Upgrade tileviz."
        )
    except (msgspec.MsgspecError, RecursionError, UnicodeError, DesignError) as cause:
        detail = cause.findings[0].message if isinstance(cause, DesignError) else in_words(cause)
        problem = f"is not a whole tileviz design: {detail}. Mend that, or open an earlier copy."
    raise DesignError(error("structure", f"{name} {problem}"))


def save(design: Design, path: PathLike) -> None:
    """Writes the file whole or not at all. NumPy models are stored by name only."""
    write_whole(dumps(design), path)


def write_whole(text: str, path: PathLike) -> None:
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
        draft = Path(folder, target.name)
        with draft.open("w", encoding="utf-8", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)


def load(path: PathLike) -> Design:
    """Opens a design file. This never runs code; `tv.bind` gives kernels their models again."""
    file = Path(path)
    if file.stat().st_size > MAX_FILE_BYTES:
        message = (
            f"{file.name} is larger than {MAX_FILE_BYTES // 2**20} MiB, the limit for a design."
        )
        raise DesignError(error("limit", message))
    try:
        return loads(file.read_text(encoding="utf-8-sig"), file.name)
    except UnicodeDecodeError:
        message = f"{file.name} is not UTF-8 text. Save it again as UTF-8."
        raise DesignError(error("structure", message)) from None


def _no_code(kind: type, value: object) -> Any:
    raise TypeError("a design file holds no models")


def _without_folders(data: Any) -> Any:
    if isinstance(data, dict):
        return {
            key: list(astuple(Source(*value).for_sharing()))
            if key == "source"
            else _without_folders(value)
            for key, value in data.items()
        }
    return list(map(_without_folders, data)) if isinstance(data, list | tuple) else data


def _laid_out(data: Any, indent: str) -> str:
    """JSON with each small value on one line, so that a file reads well and diffs well."""
    line = msgspec.json.format(msgspec.json.encode(data), indent=0).decode()
    if len(indent) + len(line) <= 100 or not isinstance(data, dict | list):
        return line
    inner = indent + " "
    if isinstance(data, dict):
        items = [f'"{key}": {_laid_out(value, inner)}' for key, value in data.items()]
    else:
        items = [_laid_out(value, inner) for value in data]
    return f"{line[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{line[-1]}"
