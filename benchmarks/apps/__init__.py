"""Runs capsift's scripts, unedited, against the real apps that they were recorded on. See README.md."""
