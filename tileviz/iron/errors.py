"""Errors and warnings for a script that misuses IRON, or uses a part that tileviz lacks."""

import difflib
import functools
import inspect
import warnings
from collections.abc import Callable, Iterable
from types import FunctionType, GenericAlias
from typing import Any, NoReturn, TypeVar, cast

from tileviz.findings import Code, DesignError, Source, error, here

__all__ = ["HostRuntimeError", "IronRuntimeError"]

F = TypeVar("F", bound=Callable[..., Any])

# The keywords of earlier and later versions, with their names in IRON 1.4.
_RENAMED = {
    "placement": "tile",
    "default_depth": "depth",
    "bin_name": "object_file_name",
    "to_stream": "dims_to_stream",
    "from_stream": "dims_from_stream",
    "from_stream_per_cons": "dims_from_stream_per_cons",
}


class Misuse(DesignError, ValueError):
    """IRON raises ValueError for these, and scripts may catch that."""


class IronRuntimeError(DesignError, RuntimeError):
    pass


HostRuntimeError = IronRuntimeError


class MissingAttribute(DesignError, AttributeError):
    """It is an AttributeError, so that a script can still ask `hasattr`."""


class WrongCall(DesignError, TypeError):
    """IRON raises TypeError for a function that is given the wrong arguments."""


def wrong_call(message: str) -> WrongCall:
    return WrongCall(error("structure", message, at=here()))


def listed_as(items: Any, what: str, kind: type = object) -> list[Any]:
    """Return an argument as a list, or raise unless it is None or a list of `kind`."""
    if items is None:
        return []
    is_list = isinstance(items, Iterable) and not isinstance(items, str | GenericAlias)
    given = list(items) if is_list else []
    if not is_list or not all(isinstance(item, kind) for item in given):
        of = "" if kind is object else f" of {kind.__name__}s"
        raise misuse(f"{what} must be a flat list{of}, not {items!r}.")
    return given


def misuse(message: str, code: Code = "structure", at: Source | None = None) -> Misuse:
    return Misuse(error(code, message, at=at or here()))


def unsupported(what: str, remedy: str = "", at: Source | None = None) -> DesignError:
    message = f"tileviz does not simulate {what}. {remedy}".rstrip()
    return DesignError(error("unsupported", message, at=at or here()))


def refuse_options(**options: object) -> None:
    """Raise if any of these keywords, which tileviz lacks, was given a value."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise unsupported(f"the option {name}=")


def tell(message: str, at: Source | None = None) -> None:
    """Warn of something that tileviz left out or took for granted."""
    at = at or here()
    warnings.warn_explicit(f"tileviz: {message}", UserWarning, at.file or "", at.line or 0)


class Missing(type):
    """A name that tileviz lacks. It can be imported, subclassed or caught, but not called."""

    _what: str
    _remedy: str

    def __getattr__(cls, name: str) -> "Missing":
        if name.startswith("_"):
            raise AttributeError(name)
        return missing(f"{cls._what}.{name}")

    def __call__(cls, *args: Any, **options: Any) -> NoReturn:
        raise unsupported(cls._what, cls._remedy)

    def _refuse(cls, *args: Any) -> NoReturn:
        cls()

    __getitem__ = __index__ = __fspath__ = _refuse
    __add__ = __radd__ = __mul__ = __rmul__ = __floordiv__ = __rfloordiv__ = _refuse

    def __repr__(cls) -> str:
        return f"<{cls._what}, which tileviz does not simulate>"


def _suggestion(name: str, known: Iterable[str]) -> str:
    alike = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
    return f"Did you mean {alike[0]}?" if alike else ""


def missing(what: str, known: Iterable[str] = ()) -> Missing:
    name = what.rpartition(".")[2]
    return Missing(name, (Exception,), {"_what": what, "_remedy": _suggestion(name, known)})


def missing_attribute(owner: str, name: str, known: Iterable[str] = ()) -> AttributeError:
    """Return the error for an attribute that tileviz lacks. Python's own probes get a plain one."""
    if name.startswith("__"):
        return AttributeError(f"{owner} has no attribute {name!r}")
    return MissingAttribute(*unsupported(f"{owner}.{name}", _suggestion(name, known)).findings)


def any_version(function: F) -> F:
    """Make a function take the keywords of every version of IRON, and refuse others by name."""
    parameters = inspect.signature(function).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return function

    def spelling(name: str) -> str:
        if (known := name if name in parameters else _RENAMED.get(name, "")) in parameters:
            return known
        raise WrongCall(*unsupported(f"the option {name}=", _suggestion(name, parameters)).findings)

    @functools.wraps(function)
    def accept(*args: Any, **options: Any) -> Any:
        return function(*args, **{spelling(name): value for name, value in options.items()})

    return cast(F, accept)


class _PartialClass(type):
    def __getattr__(cls, name: str) -> Any:
        raise missing_attribute(cls.__name__, name, dir(cls))


class Partial(metaclass=_PartialClass):
    """One of IRON's classes. It refuses by name the attributes and keywords that tileviz lacks."""

    def __init_subclass__(cls) -> None:
        if not cls.__module__.startswith("tileviz."):
            return
        for name, method in list(vars(cls).items()):
            if name.startswith("_") and name != "__init__":
                continue
            if isinstance(method, FunctionType):
                setattr(cls, name, any_version(method))
            elif isinstance(function := getattr(method, "__func__", None), FunctionType):
                setattr(cls, name, type(method)(any_version(function)))

    def __getattr__(self, name: str) -> Any:
        raise missing_attribute(type(self).__name__, name, dir(self))
