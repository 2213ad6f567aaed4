"""Finds secrets whose field names do not give them away, from what the rest of the capture shows.

There are four kinds of evidence: a captured HTML form declares the field a password (`html_forms`, `known_forms`), the
request is a login (`login_certainty`, `typed_logins`), the value is a token that guards a write (`csrf_tokens`), or a
server issued it as a session's id (`session_ids`). A *write* is a WebSocket message, or a request with a method such as
POST. A *read* is any other request. `judge` combines the four.
"""
