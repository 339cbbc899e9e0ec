"""A design on its chip: its tiles, and their memories."""
