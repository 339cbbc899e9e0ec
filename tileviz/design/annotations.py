"""What a user typed or chose in the Studio, as the parts of a design carry it.

All are Remarks, so designs that do the same stay equal, and every edit and copy keeps them.
"""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from tileviz.findings import Finding, Remark
from tileviz.ir import Program
from tileviz.ir.verify import ParamTypes
from tileviz.layout import DTYPES, Array, ArrayType, Positive, Shape, as_dtype, as_shape

TYPED_FILE = "<typed text>"  # the file that a Source names, for a line of typed text
GENERATORS = RAMP, RANDOM, PHOTOGRAPH = "Ramp", "Random", "Photograph"


class Annotation(Remark, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Code(Annotation, frozen=True):
    """Python that a user typed. While it has `errors`, the design does not run."""

    text: str = ""
    signature: str = ""  # shows the Studio that its own user typed or approved this text
    errors: tuple[Finding, ...] = ()
    needs_trust: bool = False  # an edit would have run it, had it been signed
    checksum: int | None = None  # only in a file, where it shows a text that was edited by hand


class Body(Code, frozen=True):
    """The text that a worker's Program is traced from."""

    active: bool = True  # False while the worker runs a stock kernel in its place
    # The worker's Program and types when the text was last traced. A file leaves out those that
    # the worker still has.
    program: Program | None = None
    types: ParamTypes | None = None


class Recipe(Code, frozen=True):
    """The text of the kernel that a design is compiled from, with its arguments and options."""

    arguments: tuple[tuple[str, ArrayType | str], ...] = ()  # a constant is a Python literal
    stated: tuple[str, ...] = ()  # the arguments that the user set, which follow no others
    tile: Shape | None = None
    cores: Positive | None = None
    depth: Positive = 2
    sync: Literal["auto", "manual"] = "auto"
    fuse: bool | None = None
    multicast: bool | None = None
    vectorize: bool | None = None
    mapped: bool = False  # whether tensors stay on the tiles that the design gives them
    based_on: str = ""  # the kernel that it was picked from, whose outer names it may use
    # "printed": the text was made from the Program. "unverified": it may not match the Program.
    state: Literal["traced", "printed", "unverified"] = "traced"


class StoredArray(Struct, frozen=True, forbid_unknown_fields=True):
    """An array, and a label that says where it came from."""

    label: str
    type: ArrayType
    data: bytes  # empty if it was too large to save

    @classmethod
    def of(cls, label: str, array: Array) -> "StoredArray":
        type = ArrayType(as_shape(array.shape), as_dtype(array.dtype))
        return cls(label, type, np.asarray(array, DTYPES[type.dtype]).tobytes())

    @property
    def array(self) -> Array:
        return np.frombuffer(self.data, DTYPES[self.type.dtype]).reshape(self.type.shape)

    def __repr__(self) -> str:
        return f"<{self.label}, {self.type}>"


class Values(Annotation, frozen=True):
    """The values that a tensor starts with."""

    chosen: str = ""  # one of GENERATORS, or the label of one of `arrays`
    arrays: tuple[StoredArray, ...] = ()
    seed: Annotated[int, Meta(ge=0)] | None = None

    @property
    def stored(self) -> StoredArray | None:
        """The array that is chosen, if one is."""
        return next((each for each in self.arrays if each.label == self.chosen), None)


class Expected(Code, frozen=True):
    """An expression for what a tensor should end as. It replaces any reference function."""

    disabled: bool = False  # the user wants no comparison at all


class Settings(Annotation, frozen=True):
    """The Studio's choices for a whole design."""

    data: bool | None = None  # whether runs compute values; None leaves it to the notebook's cell
    example: str = ""  # the example whose reference function applies
    uses_function: bool = True  # whether the cell's reference function applies
    switched_off: tuple[str, ...] = ()  # names of barriers


NO_BODY, NO_RECIPE, NO_VALUES, NOT_EXPECTED = Body(), Recipe(), Values(), Expected()
DEFAULT_SETTINGS = Settings()
