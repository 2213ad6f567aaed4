"""From bytes to located values. Pure functions; nothing here reads a file."""
