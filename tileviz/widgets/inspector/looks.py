"""A field of the inspector: how it looks, and what typing into it does."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct

from tileviz.design import Design
from tileviz.widgets.documents.document import Document

AUTOMATIC = "automatic"


class Look(Struct, omit_defaults=True):
    label: str
    text: str
    choices: Sequence[str] = ()
    hint: str = ""  # what an empty field means
    note: str = ""
    code: bool = False
    steps: tuple[str, str] | None = None  # what its minus and plus buttons type
    section: str = ""


class Field(NamedTuple):
    look: Look
    change: Callable[[str], Design | Document]
