"""Finds the name that stands beside a value where no decoder gives it: in free text, or in a neighbouring field.

Most modules here are readers, each of one syntax. A reader yields a `Label` for each name and value that it sees, and
`secret_values` decides whether that is a secret.

A reader also declares its signs: the patterns without which it finds nothing. `SIGNS` are whole patterns, and
`AFTER_NAME` is what follows a secret's name. `prefilter.MAY_HOLD_SECRET` joins them all, to skip the texts that have
none.
"""
