"""The names that a script imports, and its spellings of types, arrays and tiles."""

from collections import defaultdict

from tileviz.design.model import ANYWHERE, Pin
from tileviz.ir.mlir import element_type, is_uniform
from tileviz.ir.python_source import WIDTH, Code, Names, assign, call, literal, numbers
from tileviz.layout import Array, ArrayType, as_dtype
from tileviz.targets.npu import NPUS

# In the order written. A blank line follows the standard library.
_MODULES = {name: f"import {name}" for name in ("base64", "hashlib", "sys", "zlib")}
_PACKAGES = {"iron": "import aie.iron as iron", "np": "import numpy as np"}
_DEFINED = ("digest", "main", "retype", "sequence", "unpack")


def device_class(target: str) -> str:
    family, _, columns = target.partition("_")
    return family.upper() + (columns and f"Col{columns.removesuffix('col')}")


_MEMBERS = {
    "aie.dialects": ["math"],
    "aie.dialects._aie_enum_gen": ["AIETileType"],
    "aie.dialects.aiex": ["v8bfp16ebs8"],
    "aie.dialects.builtin": ["unrealized_conversion_cast"],
    "aie.extras": ["types as T"],
    "aie.extras.dialects": ["arith", "memref"],
    "aie.helpers.dialects.scf": ["else_", "if_"],
    "aie.helpers.taplib": ["TensorAccessPattern"],
    "aie.iron": [
        *(
            "Buffer",
            "CascadeFlow",
            "ExternalFunction",
            "In",
            "InOut",
            "Kernel",
            "ObjectFifo",
            "Out",
        ),
        *("Program", "Runtime", "TaskGroup", "Worker", "WorkerRuntimeBarrier", "kernels"),
    ],
    "aie.iron.controlflow": ["range_"],
    "aie.iron.dataflow": ["ObjectFifoEndpoint", "ObjectFifoLink"],
    "aie.iron.device": [*map(device_class, NPUS), "Tile"],
    "aie.utils": ["config"],
    "ml_dtypes": ["bfloat16"],
}
_IMPORTED = [*_MODULES, *_PACKAGES, *(m.split()[-1] for ms in _MEMBERS.values() for m in ms)]
RESERVED = frozenset([*_IMPORTED, *_DEFINED, "float", "print"])


def imports(used: set[str]) -> list[list[Code]]:
    members = defaultdict(list)
    for module, offered in _MEMBERS.items():
        for member in offered:
            if member.split()[-1] in used:
                members[module].append(member)
    others: list[Code] = [line for name, line in _PACKAGES.items() if name in used]
    for module, wanted in members.items():
        line = f"from {module} import {', '.join(wanted)}"
        others.append(line if len(line) <= WIDTH else call(f"from {module} import ", *wanted))
    return [[line for name, line in _MODULES.items() if name in used], others]


def numpy_type(dtype: str) -> str:
    return {"bfloat16": "bfloat16", "bfp16": "v8bfp16ebs8"}.get(dtype, f"np.{dtype}")


def mlir_type(dtype: str) -> str:
    return f"T.{'bool' if dtype == 'bool' else element_type(dtype)}()"


def array(values: Array) -> Code:
    dtype, first = numpy_type(as_dtype(values.dtype)), values.reshape(-1)[:1]
    if is_uniform(values):
        return call("np.full", literal(values.shape), numbers(first.reshape(())), dtype)
    return call("np.array", numbers(values), dtype)


def tile(pin: Pin, type: str | None = None) -> Code | None:
    """Return a Tile, or None for no pin. Give `type` where it does not follow from the use."""
    if pin == ANYWHERE and not type:
        return None
    column, row = (None if part is None else str(part) for part in pin)
    kind = type and f"AIETileType.{type}"
    if column and row:
        return call("Tile", column, row, tile_type=kind)
    return call("Tile", col=column, row=row, tile_type=kind)


class Types:
    """Names each array type the first time that it is used."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._known: dict[ArrayType, str] = {}

    def __call__(self, type: ArrayType) -> str:
        if not type.shape:
            return numpy_type(type.dtype)
        if type not in self._known:
            element = "bfp16" if type.dtype == "bfp16" else element_type(type.dtype)
            self._known[type] = self._names(f"{element}_{'x'.join(map(str, type.shape))}")
        return self._known[type]

    def definitions(self) -> list[Code]:
        return [
            assign(name, f"np.ndarray[{type.shape}, np.dtype[{numpy_type(type.dtype)}]]")
            for type, name in self._known.items()
        ]
