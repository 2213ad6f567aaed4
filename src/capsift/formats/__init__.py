"""Reads and writes files of HTTP exchanges. `readers` and `writers` hold one registered format to a module."""
