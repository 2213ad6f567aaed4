"""Encodings of values, such as base64 and percent escapes.

Each module of `encodings` holds one codec, and `codec` defines what a codec does. The walk, tracing, masking,
sanitising, decode_value and scripts all take their encodings from the registry `CODECS`, so they agree.

To find a value however it is encoded, `decoded_text_search` yields the *views* of a text: the text with some
encodings undone (`decoded_views`). A *run* is an unbroken stretch of characters of one kind, such as those of base64.
"""
