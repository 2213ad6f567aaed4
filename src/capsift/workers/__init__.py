"""Spreads the numbered parts of a long read over worker processes, since Python runs one thread at a time."""
