"""The exercises of the lessons, a module for each. Their solutions are not in the package."""
