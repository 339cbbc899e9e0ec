"""What the Studio sends the browser to draw."""
