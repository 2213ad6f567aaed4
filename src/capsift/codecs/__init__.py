"""Encodings of values, such as base64 and percent escapes.

`encodings` has one codec a file, and `codec` says what a codec does. The walk, tracing, masking, sanitising,
decode_value and scripts all take their encodings from the registry `CODECS`, so they agree.
"""
