"""`@iron.jit`: a function that builds a design, made callable on tensors."""

import functools
import glob
import inspect
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from tileviz.findings import DesignError, errors
from tileviz.iron.errors import Partial, misuse, tell, unsupported, wrong_call
from tileviz.iron.host.loading import CallResult, Loaded, Sizes
from tileviz.iron.host.tensors import Tensor
from tileviz.iron.language.devices import bench, get_current_device
from tileviz.iron.language.program import JitNames, Module, named
from tileviz.iron.language.types import Dispatched, TensorParameter, is_array_type, spelled
from tileviz.iron.models import GIVEN
from tileviz.iron.overrides import overridden
from tileviz.scripting import check, script_context

__all__ = [
    *("CompileTime", "In", "InOut", "Out", "compile_context", "get_compile_arg", "CallableDesign"),
    *("CompilableDesign", "DispatchTime", "compileconfig", "jit"),
]

T = TypeVar("T")
Kind = Literal["tensor", "constant", "dispatch", "plain"]

_constants: ContextVar[dict[str, Any]] = ContextVar("constants")

_SETTINGS = (
    *("use_cache", "trace_config", "is_placed", "full_elf", "aiecc_flags", "compile_flags"),
    *("source_files", "include_paths", "object_files"),
)
_MOST_LOADED = 32


class In:
    """A tensor that the design reads."""


class Out:
    """A tensor that the design writes."""


class InOut:
    """A tensor that the design reads and writes."""


class CompileTime(Generic[T]):
    """A value that the design is built for."""


class DispatchTime(Generic[T]):
    """A whole number that each call gives. tileviz builds the design again for each value."""


def parameter_kinds(function: Callable[..., Any]) -> dict[str, Kind]:
    """Return what each parameter is. Annotations are read as text, for `from __future__`."""

    def kind(annotation: Any) -> Kind:
        text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
        if re.search(r"\bCompileTime\b", text):
            return "constant"
        if re.search(r"\bDispatchTime\b", text):
            return "dispatch"
        return "tensor" if re.fullmatch(r"(\w+\.)*(In|Out|InOut)", text) else "plain"

    return {name: kind(p.annotation) for name, p in inspect.signature(function).parameters.items()}


@contextmanager
def compile_context(**constants: Any) -> Iterator[dict[str, Any]]:
    token = _constants.set(_constants.get({}) | constants)
    try:
        yield _constants.get()
    finally:
        _constants.reset(token)


def get_compile_arg(key: str, default: Any = None) -> Any:
    return _constants.get({}).get(key, default)


def jit(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Make a function callable on tensors. Keywords are settings or CompileTime values."""
    if function is None:
        return functools.partial(jit, **options)
    settings = {name: options.pop(name) for name in _SETTINGS if name in options}
    return CallableDesign(function, compile_kwargs=options, **settings)


class CallableDesign(Partial):
    def __init__(
        self, mlir_generator: Any, *, compile_kwargs: dict[str, Any] | None = None, **settings: Any
    ) -> None:
        constants = dict(compile_kwargs or {})
        if isinstance(mlir_generator, CallableDesign):
            constants = mlir_generator.compile_kwargs | constants
            settings = mlir_generator._settings | settings
            mlir_generator = mlir_generator.mlir_generator
        if not callable(mlir_generator):
            raise unsupported("a design that is given as an MLIR file")
        self.mlir_generator: Callable[..., Any] = mlir_generator
        self.compile_kwargs: dict[str, Any] = constants
        self._settings: dict[str, Any] = settings
        self.compilable, self.trace_config = self, settings.get("trace_config")
        self.__name__ = getattr(mlir_generator, "__name__", "design")
        self.__doc__ = mlir_generator.__doc__
        self._signature = inspect.signature(mlir_generator)
        self._kinds = parameter_kinds(mlir_generator)
        # A function of 2025 has no annotations, and is given the tensors themselves.
        self._annotated = set(self._kinds.values()) != {"plain"}
        self._kernel_cache: dict[Hashable, Loaded] = {}
        self._require_constants(constants)
        for name in self._named("plain") if self._annotated else ():
            if self._has_default(name):
                raise wrong_call(f"'{name}' has a default, so annotate it as CompileTime[...].")

    def __call__(self, *args: Any, **constants: Any) -> CallResult:
        constants = self._constants(constants)
        tensors = list(filter(_is_tensor, args))
        context = script_context()
        device = bench.target_of(get_current_device())
        surroundings = device, context.target_for(device), context.data, GIVEN
        described = [(a.shape, a.dtype) if _is_tensor(a) else a for a in args]
        key = _key([described, constants, _aliases(tensors), surroundings])
        cache = self._kernel_cache if self._settings.get("use_cache", True) else {}
        # A call that fails leaves its design unloaded.
        # The releases that took `is_placed` did not compare a tensor's size with the design's.
        sizes: Sizes = "doubted" if "is_placed" in self._settings else "exact"
        loaded = cache.pop(key, None) or Loaded(
            self.generate_mlir(*args, **constants).design, sizes
        )
        result = loaded([tensors[at] for at in dict.fromkeys(_aliases(tensors))])
        cache[key] = loaded
        if len(cache) > _MOST_LOADED:
            del cache[next(iter(cache))]
        return result

    def specialize(self, **overrides: Any) -> "CallableDesign":
        settings = {name: overrides.pop(name) for name in _SETTINGS if self._sets(name, overrides)}
        special = CallableDesign(self, compile_kwargs=overrides, **settings)
        special._kernel_cache = self._kernel_cache
        return special

    def generate_mlir(self, *args: Any, **constants: Any) -> Module:
        constants = self._constants(constants) | overridden(self._named("constant", "dispatch"))
        if self._annotated:
            names = self._named("tensor")
            self._require_tensors(args, names)
            self._require_values(constants)
            given: Sequence[Any] = ()
            keywords = self._keywords(dict(zip(names, args, strict=False)), constants)
        else:
            pairs = zip(self._kinds, args, strict=False)
            names = [name for name, arg in pairs if _is_tensor(arg)]
            given, keywords = args, constants
        tensors = list(filter(_is_tensor, args))
        for position, first in enumerate(_aliases(tensors)[: len(names)]):
            names[position] = names[first]
        with named(JitNames(self.__name__, names)), compile_context(**constants):
            module = self.mlir_generator(*given, **keywords)
        if not isinstance(module, Module):
            raise misuse(f"{self.__name__} must return Program(...).resolve_program().")
        return module

    def _keywords(self, tensors: dict[str, Any], constants: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments of an annotated function. A constant may give a tensor's type."""
        types = {name: spelled(t.shape, np.asarray(t).dtype.type) for name, t in tensors.items()}
        keywords = dict(constants)
        for name in self._named("tensor"):
            keywords[name] = TensorParameter(name, (types | constants).get(name))
        for name in self._named("dispatch"):
            value = constants.get(name, self._signature.parameters[name].default)
            if not isinstance(value, Integral):
                raise wrong_call(f"'{name}' is a DispatchTime value, so it cannot be {value!r}.")
            keywords[name] = Dispatched(value)
        return keywords

    def as_mlir(self, *args: Any, **constants: Any) -> str:
        return str(self.generate_mlir(*args, **constants))

    def compile(self, *paths: Any, **named_paths: Any) -> tuple[Path, Path]:
        """Check the design, as the compiler would. No file is written, but the paths will load."""
        design = self.generate_mlir().design
        if faults := errors(check(design)):
            raise DesignError(*faults)
        if wanted := [str(path) for path in (*paths, *named_paths.values()) if path]:
            tell(f"the design is checked, but not compiled to {' and '.join(wanted)}.")
        xclbin = Path(wanted[0] if wanted else f"{self.__name__}_{len(bench.xclbins)}.xclbin")
        bench.xclbins = (*bench.xclbins, (glob.escape(xclbin.as_posix()), design))
        return xclbin, Path(wanted[1]) if wanted[1:] else xclbin.with_suffix(".insts.bin")

    def _named(self, *kinds: Kind) -> list[str]:
        return [name for name, kind in self._kinds.items() if kind in kinds]

    def _has_default(self, name: str) -> bool:
        return self._signature.parameters[name].default is not inspect.Parameter.empty

    def _sets(self, name: str, keywords: dict[str, Any]) -> bool:
        return name in keywords and name not in self._kinds

    def _constants(self, given: dict[str, Any]) -> dict[str, Any]:
        self._require_constants(given)
        constants = self.compile_kwargs | given
        if self.trace_config and "trace_size" in self._kinds:
            constants.setdefault("trace_size", self.trace_config.trace_size)
        return constants

    def _require_constants(self, given: dict[str, Any]) -> None:
        known = self._named("constant", "dispatch")
        typed = {name for name in self._named("tensor") if is_array_type(given.get(name))}
        if self._annotated and (unknown := given.keys() - set(known) - typed):
            raise wrong_call(
                f"{self.__name__} has no CompileTime parameter '{min(unknown)}'. It has "
                f"{', '.join(known) or 'none'}; tensors are passed by position."
            )

    def _require_values(self, constants: dict[str, Any]) -> None:
        for name in self._named("constant", "dispatch"):
            if name not in constants and not self._has_default(name):
                raise wrong_call(
                    f"{self.__name__} needs a value for '{name}'. Pass it by keyword, or on the "
                    f"command line with --set {name}=VALUE."
                )

    def _require_tensors(self, args: Sequence[Any], names: list[str]) -> None:
        if plain := self._named("plain"):
            raise unsupported(f"the run-time scalar '{plain[0]}'", "Annotate it as DispatchTime.")
        if len(args) > len(names) or not all(map(_is_tensor, args)):
            raise wrong_call(
                f"{self.__name__} takes the tensors {', '.join(names)} by position, and its "
                "CompileTime values by keyword."
            )

    def __repr__(self) -> str:
        return f"<jit design {self.__name__}({', '.join(self._kinds)})>"


CompilableDesign, compileconfig = CallableDesign, jit


def _is_tensor(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray)


def _aliases(tensors: Sequence[Any]) -> list[int]:
    """Return, for each tensor, the first position at which it is passed."""
    identities = list(map(id, tensors))
    return list(map(identities.index, identities))


def _key(value: Any) -> Hashable:
    """Return a key that is equal for arguments that build the same design."""
    if _is_tensor(value):
        return value.shape, value.dtype, np.asarray(value).tobytes()
    if isinstance(value, dict):
        return frozenset((name, _key(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_key, value))
    return type(value).__name__, value if isinstance(value, Hashable) else repr(value)
