"""Makes `import aie...` and `import pyxrt` give tileviz's modules, while it is asked to."""

import functools
import importlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

from tileviz.iron.errors import any_version, missing, missing_attribute
from tileviz.iron.language import devices
from tileviz.iron.sources.invocation import noting_arguments
from tileviz.machine import Chip
from tileviz.machine.parameters import parse_name
from tileviz.scripting import script_context
from tileviz.targets.npu import NPUS

_LANGUAGE = ("dataflow", "workers", "buffers", "external", "runtime", "program", "types")
_IRON = (
    *(f"language.{name}" for name in (*_LANGUAGE, "devices")),
    *("host.jit", "host.tensors", "errors"),
)
_UTILS = (
    *("host.jit", "host.tensors", "host.config", "host.runtimes", "host.arguments", "errors"),
    *("language.devices", "language.types"),
)
_DIALECTS = {
    "arith": "arith",
    "builtin": "arith",
    "math": "arith",
    "index": "index",
    "memref": "memref",
    "scf": "control",
}

# Where each of IRON's packages gets its names. A submodule that is not listed offers the names
# of its package, so `aie.iron.worker.Worker` is `aie.iron.Worker`.
_PROVIDERS: dict[str, tuple[str, ...]] = {
    "aie": (),
    "aie.dialects": (),
    "aie.dialects._aie_enum_gen": ("language.devices",),
    "aie.dialects.aie": ("language.devices", "language.types"),
    "aie.dialects.aiex": ("language.types",),
    **{
        f"{package}.{dialect}": (f"language.{module}",)
        for package in ("aie.dialects", "aie.extras.dialects", "aie.extras.dialects.ext")
        for dialect, module in _DIALECTS.items()
    },
    "aie.extras": (),
    "aie.extras.types": ("language.mlir_types",),
    "aie.extras.dialects": (),
    "aie.extras.dialects.ext": (),
    "aie.helpers": ("language.control", "language.types"),
    "aie.helpers.taplib": ("host.taplib",),
    "aie.ir": ("language.mlir_types",),
    "aie.iron": _IRON,
    "aie.iron.algorithms": ("library.algorithms",),
    "aie.iron.controlflow": ("language.control",),
    "aie.iron.device": ("language.devices",),
    "aie.iron.kernels": ("library.kernels",),
    "aie.utils": _UTILS,
    "aie.utils.benchmark": ("host.verify",),
    "aie.utils.config": ("host.config",),
    "aie.utils.hostruntime": _UTILS,
    "aie.utils.hostruntime.argparse": ("host.arguments",),
    "aie.utils.hostruntime.cli": ("host.arguments",),
    "aie.utils.ml": ("host.ml",),
    "aie.utils.trace": ("host.config", "host.runtimes"),
    "aie.utils.test": _UTILS,
    "aie.utils.verify": ("host.verify",),
    "aie.utils.xrt": _UTILS,
    "pyxrt": ("host.pyxrt",),
    **{
        f"aie.iron.kernels.{group}": ("library.kernels",)
        for group in ("activation", "conv", "eltwise", "linalg", "reduce", "vision")
    },
}
# What `import *` brings from the low-level dialects, so that using one is refused by its name.
_LOW_LEVEL = {
    "aie.dialects.aie": """
        AIEDevice DMAChannelDir EndOp LockAction ObjectFifoPort WireBundle buffer cascade_flow core
        device dma dma_bd dma_start external_buffer external_func flow lock logical_tile mem
        memtile_dma next_bd object_fifo object_fifo_link packetflow shim_dma shim_dma_allocation
        switchbox tile use_lock
    """,
    "aie.dialects.aiex": """
        bds dma_await_task dma_configure_task dma_configure_task_for dma_free_task dma_start_task
        dma_wait npu_dma_memcpy_nd npu_maskwrite32 npu_rtp_write npu_sync npu_write32
        runtime_sequence set_lock_value shim_dma_bd shim_dma_single_bd_task
    """,
}


_any_version = functools.cache(any_version)


class _Module(ModuleType):
    """Finds its names on first use, so that a script loads only what it needs."""

    def __getattr__(self, name: str) -> Any:
        path = f"{self.__name__}.{name}"
        if path in _PROVIDERS:
            return importlib.import_module(path)
        known: list[str] = []
        for provider in _providers(self.__name__):
            if name in provider.__all__:
                found = getattr(provider, name)
                return _any_version(found) if isinstance(found, FunctionType) else found
            known += provider.__all__
        if name == "__all__":
            return [*known, *_LOW_LEVEL.get(self.__name__, "").split()]
        # Tools probe modules for private names, and for pytest's and IPython's hooks.
        if name.startswith(("_", "pytest")):
            raise missing_attribute(self.__name__, name)
        return missing(path, known)

    def __dir__(self) -> list[str]:
        """List the names for tab completion."""
        return [*vars(self), *self.__all__]

    def __call__(self, *args: Any, **options: Any) -> Any:
        """Refuse a call of a missing private name, which Python imported as a submodule."""
        return missing(self.__name__)()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by name, as a jit function takes its modules to a sweep's other processes."""
        return _imported, (self.__name__,)

    def __setattr__(self, name: str, value: Any) -> None:
        """Set an attribute, unless a submodule would hide a function such as `reduce`."""
        hides = isinstance(value, _Module) and value.__name__ not in _PROVIDERS
        if not (hides and any(name in provider.__all__ for provider in _providers(self.__name__))):
            super().__setattr__(name, value)


def _imported(name: str) -> ModuleType:
    install()
    return importlib.import_module(name)


def _providers(module: str) -> Iterator[ModuleType]:
    while module not in _PROVIDERS:
        module = module.rpartition(".")[0]
    return (importlib.import_module(f"tileviz.iron.{name}") for name in _PROVIDERS[module])


class _ModuleFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if _is_iron(name) else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Do nothing, as there is no code to run."""


_FINDER = _ModuleFinder()


def _is_iron(module: str) -> bool:
    return module.partition(".")[0] in ("aie", "pyxrt")


def _take_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if _is_iron(name)}


def is_installed() -> bool:
    return _FINDER in sys.meta_path


def install(device: str | Chip | None = None) -> None:
    """Make `import aie` give tileviz's modules from now on.

    Args:
        device: The NPU that seems to be attached, such as "npu2". At first it is npu1.

    Example:
        >>> tv.iron.install("npu2")  # doctest: +SKIP
    """
    wanted, _ = parse_name(script_context().target or "")
    if device or wanted in NPUS:
        devices.attach(str(device or wanted))
    devices.bench.chosen = None
    if not is_installed():
        _take_modules()
        sys.meta_path.insert(0, _FINDER)


@contextmanager
def installed(device: str | Chip | None = None) -> Iterator[None]:
    """Make `import aie` give tileviz's modules for one block. A real package comes back after.

    Args:
        device: The NPU that seems to be attached, such as "npu2". At first it is npu1.

    Example:
        >>> with tv.iron.installed("npu2"):
        ...     from aie import iron
        ...     iron.get_current_device().cols
        8
    """
    was_installed, bench = is_installed(), vars(devices.bench).copy()
    others = _take_modules()
    try:
        install(device)
        with noting_arguments():
            yield
    finally:
        if not was_installed and is_installed():
            sys.meta_path.remove(_FINDER)
        _take_modules()
        sys.modules.update(others)
        vars(devices.bench).update(bench)
