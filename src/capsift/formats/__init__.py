"""Reads and writes files of HTTP exchanges. Each module of `readers` and `writers` registers one format.

Reading starts at `capture_files.read`. The other modules here are what several readers or writers share.
"""
