"""The codecs. Each module holds one, and registers it."""
