"""Finds the name that stands beside a value where no decoder gives it: in free text, or in a neighbouring field.

A reader of text has a function `read`, and the signs without which it finds nothing: `SIGNS` are whole patterns, and
`AFTER_NAME` is what follows a secret's name. `signs.MAY_HOLD_SECRET` joins them. A reader only says what is written
where; `judgement` decides whether that is a secret.
"""
