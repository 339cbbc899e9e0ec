"""The Python half of the widgets. It owns the design and its history; the browser only asks."""

from tileviz.widgets.studio import Studio

__all__ = ["Studio"]
