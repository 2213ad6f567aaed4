"""The definition of a protocol summary, the code that runs one, and the helpers that summaries share."""
