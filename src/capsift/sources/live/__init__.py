"""The proxy's session as a source: its stored copy, and the index that follows it."""
