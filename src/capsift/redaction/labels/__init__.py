"""Finds the name that stands beside a value where no decoder gives it: in free text, or in a neighbouring field.

Most modules here are readers, each of one syntax. A reader yields a `Label` for each name and value that it sees, and
`secret_values` decides whether that is a secret.

A reader also declares its signs: rough patterns for a fast scan, of which one must match for it to find anything.
`SIGNS` are whole patterns. `AFTER_NAME` is only what follows a secret's name, such as the `=` of `password=`, since
the names are the same for all readers. `prefilter.MAY_HOLD_SECRET` joins them all, and a text without any is not
parsed. So a syntax that a reader knows and its signs do not is never read.
"""
