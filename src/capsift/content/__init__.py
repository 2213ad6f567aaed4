"""Parses URLs, headers and bodies into fields. Nothing here reads a file.

A *field* is one value, with its name and the *steps* that lead to it (`field`). Its *place* is those steps as text,
such as `header:location|query:code`. `walk` yields every field of a message, and `decoders` reads each kind of body.
"""
