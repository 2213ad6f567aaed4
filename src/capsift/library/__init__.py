"""The Python API: `Capture` and its typed results. Results are neither masked nor paged."""
