"""The order in which a tensor is visited."""
