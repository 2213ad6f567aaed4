"""Opens a capture of any kind as a `Source`: a file of HTTP exchanges, a packet capture, or the live session.

`resolver` turns a path, a URL or a name into a source, and `catalog` remembers which are open.
"""
