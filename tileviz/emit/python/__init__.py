"""Builder code that makes an equal Design."""

from tileviz.emit.python.script import write

__all__ = ["write"]
