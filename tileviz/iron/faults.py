"""How a script hears that it misuses IRON, or uses a part of it that tileviz lacks."""

import difflib
import warnings
from collections.abc import Iterable
from typing import Any, NoReturn

from tileviz.findings import Code, DesignError, Source, error, here

__all__ = ["IronRuntimeError"]


class Misuse(DesignError, ValueError):
    """IRON raises ValueError for these, and scripts may catch that."""


class IronRuntimeError(DesignError, RuntimeError):
    pass


def misuse(message: str, code: Code = "structure", at: Source | None = None) -> Misuse:
    return Misuse(error(code, message, at=at or here()))


def unsupported(what: str, remedy: str = "", at: Source | None = None) -> DesignError:
    message = f"tileviz does not simulate {what}. {remedy}".rstrip()
    return DesignError(error("unsupported", message, at=at or here()))


def refuse_options(**options: object) -> None:
    """Raises if any of these keywords, which tileviz lacks, was given a value."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise unsupported(f"the option {name}=")


def tell(message: str) -> None:
    """Says that something was left out which does not change the results."""
    at = here()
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

    def __getitem__(cls, key: Any) -> NoReturn:
        cls()

    def __repr__(cls) -> str:
        return f"<{cls._what}, which tileviz does not simulate>"


def missing(what: str, known: Iterable[str] = ()) -> Missing:
    name = what.rpartition(".")[2]
    alike = difflib.get_close_matches(name, known, n=1, cutoff=0.85)
    remedy = f"Did you mean {alike[0]}?" if alike else ""
    return Missing(name, (Exception,), {"_what": what, "_remedy": remedy})


class Partial:
    """An object with only some of IRON's methods. The others are refused by name when called."""

    def __getattr__(self, name: str) -> Any:
        if name not in self._lacking:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return missing(f"{type(self).__name__}.{name}")

    _lacking: tuple[str, ...] = ("op", "resolve")
