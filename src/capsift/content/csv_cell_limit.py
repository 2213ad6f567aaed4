"""Lifts the limit of the `csv` module, which by default stops at a cell of 131,072 characters."""

import csv

_LARGEST_LIMIT = 2**31 - 1  # it must fit a C long, which has 32 bits on Windows


def allow_long_cells() -> None:
    """Call this before reading captured text as CSV. The limit is the whole process's."""
    csv.field_size_limit(_LARGEST_LIMIT)
