"""Logins and files, taken out of exchanges and packets."""
