"""Keywords that IRON has renamed."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_RENAMED = {"placement": "tile", "default_depth": "depth", "bin_name": "object_file_name"}


def old_keywords(function: F) -> F:
    """Also accepts the keywords of 2025."""

    @functools.wraps(function)
    def accept(*args: Any, **options: Any) -> Any:
        return function(*args, **{_RENAMED.get(name, name): v for name, v in options.items()})

    return cast(F, accept)
