"""Opens any source, and owns the store and its search."""
