"""What the Studio edits, and each edit to it."""
