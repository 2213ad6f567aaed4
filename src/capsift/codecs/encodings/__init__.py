"""One codec a file. Each registers itself."""
