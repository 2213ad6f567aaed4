"""Reads HTTP exchanges from the bytes of connections. A *framer* splits one HTTP version's bytes into messages.

Unlike an HTTP library, the framers carry on after lost bytes, can start in mid-connection, and record the position of
everything that they read.
"""
