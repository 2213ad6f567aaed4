"""Follows the structure of a file from its signature to its end, with one function for each format.

Each takes the data, the signature's position and the position where the file must end at the latest. It returns the
file's end, or None if the structure does not hold. On damaged data it may raise struct.error, IndexError or zlib.error.
"""

import mmap

Data = bytes | mmap.mmap
