"""Runs programs written for AMD's IRON, by standing in for its `aie` package."""

from tileviz.iron.models import model
from tileviz.iron.modules import install, installed
from tileviz.iron.scripts import Script, load, loaded

__all__ = ["Script", "install", "installed", "load", "loaded", "model"]
