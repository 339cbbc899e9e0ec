"""Plays a run, for the Studio, the Player and reports."""
