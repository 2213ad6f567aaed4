"""The SQLite index of a capture's HTTP exchanges, and all the SQL that reads or writes it.

An exchange is stored in two parts. Its *content* is the bytes of its bodies and WebSocket messages, and its *head* is
all the rest. Its *index* is its position in the capture, from 0. `schema` describes the tables.
"""
