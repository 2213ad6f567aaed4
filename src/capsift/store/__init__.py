"""The SQLite index of a capture's HTTP exchanges, and all the SQL that reads or writes it."""
