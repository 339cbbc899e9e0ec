"""Phases, barriers and tokens over time."""
