"""Times the requests behind findings about delay, for the waterfall of a report."""
