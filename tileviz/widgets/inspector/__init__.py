"""The fields of the Studio's inspector."""
