"""A writer for each language. Each prints a plan and decides nothing."""
