"""Encodings of values, such as base64 and percent escapes."""
