"""HTTP exchanges from the bytes of connections. The framers do no I/O.

They are written for captures, not for peers: they go on after lost bytes, start in mid-connection, and keep the place
of everything that they read, which no HTTP library does.
"""
