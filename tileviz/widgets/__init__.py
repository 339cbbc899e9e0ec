"""The Python half of the widgets. It owns the design and its history; the browser only asks."""

from tileviz.widgets.phases import PhaseViewer
from tileviz.widgets.player import Player
from tileviz.widgets.stepper import PassStepper
from tileviz.widgets.studio import Studio
from tileviz.widgets.sweep_viewer import SweepViewer
from tileviz.widgets.tuning import Sliders
from tileviz.widgets.viewer import LayoutViewer

__all__ = [
    "LayoutViewer",
    "PassStepper",
    "PhaseViewer",
    "Player",
    "Sliders",
    "Studio",
    "SweepViewer",
]
