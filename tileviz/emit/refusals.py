"""How every language declines what it cannot express."""

from tileviz.findings import NOWHERE, DesignError, Source, error


def unsupported(message: str, node: str | None = None, at: Source = NOWHERE) -> DesignError:
    return DesignError(error("unsupported", message, [node] if node else [], at))
